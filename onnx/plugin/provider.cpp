#include "onnx/plugin/provider.hpp"

#include <charconv>
#include <fstream>

#include "onnx/operators/translate.hpp"
#include "onnx/plugin/kernel.hpp"
#include "onnx/plugin/reader.hpp"

namespace tilefold::onnx {
namespace {

std::string option(Ort::ConstSessionOptions options, const std::string& key,
                   const char* otherwise) {
  return options.GetConfigEntryOrDefault(("ep.tilefoldexecutionprovider." + key).c_str(),
                                         otherwise);
}

[[noreturn]] void refuse_option(const std::string& key, const std::string& text, const char* rule) {
  throw Error(TILEFOLD_INVALID_ARGUMENT,
              "Tilefold's option " + key + " is \"" + text + "\", but it must be " + rule);
}

bool claims_all(Ort::ConstSessionOptions options) {
  const std::string text = option(options, "claim", "faster");
  if (text != "faster" && text != "all") refuse_option("claim", text, "faster or all");
  return text == "all";
}

int given_threads(Ort::ConstSessionOptions options) {
  const std::string text = option(options, "threads", "0");
  const char* const end = text.data() + text.size();
  int count = -1;
  if (std::from_chars(text.data(), end, count).ptr != end || count < 0 || count > 4096) {
    refuse_option("threads", text, "a number from 0 to 4096");
  }
  return count;
}

}  // namespace

Provider::Provider(Ort::ConstSessionOptions options, std::string_view runtime_version)
    : OrtEp{},
      takes_one_offer_(runtime_version.starts_with("1.23.")),
      claims_all_(claims_all(options)),
      report_(option(options, "report", "")),
      threads_(given_threads(options)) {
  if (!report_.empty() && !std::ofstream(report_, std::ios::app)) {
    refuse_option("report", report_, "a file that can be written");
  }
  ort_version_supported = kApiVersion;
  GetName = [](const OrtEp*) noexcept { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    return guarded([&] { static_cast<Provider*>(self)->claim(graph, support); });
  };
  Compile = [](OrtEp* self, const OrtGraph**, const OrtNode** nodes, size_t count,
               OrtNodeComputeInfo** kernels, OrtNode**) noexcept {
    return guarded([&] { static_cast<Provider*>(self)->compile({nodes, count}, kernels); });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** kernels, size_t count) noexcept {
    for (OrtNodeComputeInfo* kernel : std::span(kernels, count))
      delete static_cast<Kernel*>(kernel);
  };
}

// ONNX Runtime asks about each subgraph in turn, and compiles its islands before the next.
void Provider::claim(const OrtGraph* source, OrtEpGraphSupportInfo* support) {
  claimed_.clear();
  Graph graph = read_graph(source);
  translate(graph);
  if (takes_one_offer_ && has_compiled_) {
    for (Node& node : graph.nodes) node.refusal = "a second subgraph needs ONNX Runtime 1.24";
  }
  Claims claims = make_programs(graph, claims_all_);
  const OrtNodeFusionOptions fusion{.ort_version_supported = kApiVersion,
                                    .drop_constant_initializers = true};
  for (size_t index = 0; index < claims.programs.size(); ++index) {
    std::vector<const OrtNode*> nodes;
    for (const Node* node : claims.partition.islands[index].nodes) nodes.push_back(node->source);
    Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(support, nodes.data(),
                                                                        nodes.size(), &fusion));
    const auto program = std::make_shared<Program>(std::move(claims.programs[index]));
    for (const Port& port : program->outputs) claimed_[port.name] = program;
  }
  if (!report_.empty()) write_report(graph, claims.partition);
}

void Provider::compile(std::span<const OrtNode*> nodes, OrtNodeComputeInfo** kernels) {
  has_compiled_ = true;
  std::vector<std::unique_ptr<Kernel>> made;
  for (const OrtNode* source : nodes) {
    const Ort::ConstNode node(source);
    Program& program = *claimed_.at(node.GetOutputs().at(0).GetName());
    made.push_back(std::make_unique<Kernel>(std::move(program), node, threads_));
  }
  for (size_t index = 0; index < made.size(); ++index) kernels[index] = made[index].release();
}

// Names may hold any text, so each field ends with a zero byte.
void Provider::write_report(const Graph& graph, const Partition& partition) const {
  std::vector<std::string> islands(graph.nodes.size());
  for (const Island& island : partition.islands) {
    for (const Node* node : island.nodes) islands[node->index] = island.outputs[0]->name;
  }
  std::ofstream file(report_, std::ios::app | std::ios::binary);
  for (const Node& node : graph.nodes) {
    if (node.is_assigned) continue;
    for (const std::string& field :
         {node.op, node.name, islands[node.index], partition.reasons[node.index]}) {
      file << field << '\0';
    }
  }
  if (!file.flush()) refuse_option("report", report_, "a file that can be written");
}

}  // namespace tilefold::onnx
