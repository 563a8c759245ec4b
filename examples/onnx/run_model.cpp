// Runs a model with one f32 input on ones, through ONNX Runtime with Tilefold's plugin.
//
//   run_model /usr/local/lib/libtilefold_onnx.so model.onnx
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <iostream>
#include <numeric>
#include <string_view>
#include <vector>

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: run_model PLUGIN MODEL\n";
    return 2;
  }
  Ort::Env environment;
  Ort::SessionOptions options;

  // Only these lines are Tilefold's.
  environment.RegisterExecutionProviderLibrary("tilefold", argv[1]);
  for (const Ort::ConstEpDevice& device : environment.GetEpDevices()) {
    if (device.EpName() == std::string_view("TilefoldExecutionProvider")) {
      options.AppendExecutionProvider_V2(environment, {device}, Ort::KeyValuePairs());
    }
  }

  Ort::Session session(environment, argv[2], options);
  std::vector<int64_t> shape = session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
  std::ranges::replace(shape, -1, 1);
  Ort::Value input = Ort::Value::CreateTensor<float>(Ort::AllocatorWithDefaultOptions(),
                                                     shape.data(), shape.size());
  std::fill_n(input.GetTensorMutableData<float>(),
              input.GetTensorTypeAndShapeInfo().GetElementCount(), 1.F);

  Ort::IoBinding binding(session);
  binding.BindInput(session.GetInputNames()[0].c_str(), input);
  binding.BindOutput(session.GetOutputNames()[0].c_str(), input.GetTensorMemoryInfo());
  session.Run(Ort::RunOptions(), binding);

  const Ort::Value output = std::move(binding.GetOutputValues()[0]);
  const size_t count = output.GetTensorTypeAndShapeInfo().GetElementCount();
  const auto* results = output.GetTensorData<float>();
  std::cout << count << " results, whose sum is " << std::accumulate(results, results + count, 0.)
            << '\n';
} catch (const Ort::Exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
