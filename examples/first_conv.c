/* Sums each 3x3 neighbourhood of an image. */
#include <stdio.h>
#include <tilefold/tilefold.h>

static tilefold_tensor view(const float* data) {
  const int64_t shape[] = {1, 1, 3, 3};
  return tilefold_tensor_init(data, TILEFOLD_F32, 4, shape, TILEFOLD_CHANNELS_FIRST);
}

int main(void) {
  const float image[9] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
  const float weights[9] = {1, 1, 1, 1, 1, 1, 1, 1, 1};
  float result[9] = {0};

  const tilefold_tensor x = view(image), w = view(weights), y = view(result);
  tilefold_conv_options options = tilefold_conv_options_init();
  options.padding_mode = TILEFOLD_PADDING_SAME;
  tilefold_conv* conv = NULL;
  tilefold_status status = tilefold_conv_create(&w, NULL, &options, &conv);
  if (status == TILEFOLD_OK) status = tilefold_conv_run(conv, &x, &y, NULL);
  tilefold_conv_destroy(conv);

  if (status != TILEFOLD_OK) {
    fprintf(stderr, "%s\n", tilefold_last_error());
    return 1;
  }
  printf("corner %g, centre %g\n", result[0], result[4]);
  return 0;
}
