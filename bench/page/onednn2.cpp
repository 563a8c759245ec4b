// Runs a convolution in oneDNN 2, the last release with Winograd for x86. It is a library that
// peer_layers.py loads, because the command already links oneDNN 3.
#include <array>
#include <dnnl.hpp>
#include <unordered_map>

namespace {

using dnnl::memory;
using Tag = memory::format_tag;

struct Layer {
  dnnl::convolution_forward primitive;
  std::unordered_map<int, memory> arguments;
};

const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
dnnl::stream stream(engine);
std::array<Layer, 2> layers;  // The direct layer, and then the Winograd one.

memory::desc floats(const memory::dims& shape, Tag tag = Tag::any) {
  return {shape, memory::data_type::f32, tag};
}

memory copy(memory from, memory to) {
  dnnl::reorder(from, to).execute(stream, from, to);
  stream.wait();
  return to;
}

}  // namespace

extern "C" const dnnl_version_t* version() { return dnnl_version(); }

extern "C" void run(int winograd) {
  layers[winograd].primitive.execute(stream, layers[winograd].arguments);
  stream.wait();
}

// Makes a layer, and runs it once into `y`. Returns 0 if oneDNN refuses the problem.
extern "C" int create(int winograd, int inputs, int side, int outputs, int output_side, int groups,
                      int kernel, int stride, int padding, float* x, float* w, float* b,
                      float* y) try {
  const memory::dims input{1, inputs, side, side};
  const memory::dims output{1, outputs, output_side, output_side};
  memory::dims weights{outputs / groups, inputs / groups, kernel, kernel};
  if (groups > 1) weights.insert(weights.begin(), groups);
  const memory::desc bias = floats({outputs}, Tag::a);
  const dnnl::convolution_forward::primitive_desc choice(
      {dnnl::prop_kind::forward_inference,
       winograd != 0 ? dnnl::algorithm::convolution_winograd : dnnl::algorithm::convolution_direct,
       floats(input),
       floats(weights),
       bias,
       floats(output),
       {stride, stride},
       {padding, padding},
       {padding, padding}},
      engine);
  const auto packed = [](const memory::desc& given, float* data, const memory::desc& wanted) {
    return copy({given, engine, data}, {wanted, engine});
  };
  const memory result(choice.dst_desc(), engine);
  layers[winograd] = {
      dnnl::convolution_forward(choice),
      {{DNNL_ARG_SRC, packed(floats(input, Tag::abcd), x, choice.src_desc())},
       {DNNL_ARG_WEIGHTS,
        packed(floats(weights, groups > 1 ? Tag::abcde : Tag::abcd), w, choice.weights_desc())},
       {DNNL_ARG_BIAS, packed(bias, b, bias)},
       {DNNL_ARG_DST, result}}};
  run(winograd);
  copy(result, {floats(output, Tag::abcd), engine, y});
  return 1;
} catch (const dnnl::error&) {
  return 0;
}
