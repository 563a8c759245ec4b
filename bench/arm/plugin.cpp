// A plugin for QEMU 7 that counts the instructions which a program runs. At each call of getppid it
// writes a line of JSON, with the count and the busiest blocks of code since the last, and starts
// afresh. The program must have one thread.
#include <cstdint>
#include <cstring>
#include <deque>
#include <fstream>
#include <vector>

// Debian does not package QEMU's header.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
using Word = uint64_t;
void qemu_plugin_register_vcpu_tb_trans_cb(Word id, void (*)(Word, void*));
void qemu_plugin_register_vcpu_tb_exec_inline(void* block, int operation, void* sum, Word term);
void qemu_plugin_register_vcpu_syscall_ret_cb(Word id, void (*)(Word, unsigned, int64_t, int64_t));
size_t qemu_plugin_tb_n_insns(const void* block);
Word qemu_plugin_tb_vaddr(const void* block);
void* qemu_plugin_tb_get_insn(const void* block, size_t index);
const void* qemu_plugin_insn_data(const void* instruction);
}
// NOLINTEND(readability-identifier-naming)

namespace {

struct Block {
  Word address;
  std::vector<uint32_t> code;
  Word runs = 0;
};

std::deque<Block> blocks;
std::ofstream report;

void on_translation(Word /*id*/, void* translated) {
  Block& block = blocks.emplace_back();
  block.address = qemu_plugin_tb_vaddr(translated);
  block.code.resize(qemu_plugin_tb_n_insns(translated));
  for (size_t i = 0; i < block.code.size(); ++i) {
    std::memcpy(&block.code[i], qemu_plugin_insn_data(qemu_plugin_tb_get_insn(translated, i)), 4);
  }
  qemu_plugin_register_vcpu_tb_exec_inline(translated, 0, &block.runs, 1);
}

void on_system_call(Word /*id*/, unsigned /*cpu*/, int64_t number, int64_t /*result*/) {
  constexpr int64_t kGetppid = 173;
  if (number != kGetppid) return;
  Word total = 0;
  for (const Block& block : blocks) total += block.runs * block.code.size();
  report << R"({"count": )" << total << R"(, "blocks": [)";
  const char* separator = "";
  for (Block& block : blocks) {
    if (block.runs * block.code.size() > total / 10'000) {
      report << separator << '[' << block.address << ',' << block.runs;
      for (const uint32_t word : block.code) report << ',' << word;
      report << ']';
      separator = ",";
    }
    block.runs = 0;
  }
  report << "]}\n" << std::flush;
}

}  // namespace

extern "C" {
// NOLINTNEXTLINE(readability-identifier-naming)
[[gnu::visibility("default")]] int qemu_plugin_version = 1;

// Its one argument is report=FILE.
[[gnu::visibility("default")]] int qemu_plugin_install(Word id, const void* /*info*/, int /*count*/,
                                                       char** arguments) {
  report.open(std::strchr(arguments[0], '=') + 1);
  qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
  qemu_plugin_register_vcpu_syscall_ret_cb(id, on_system_call);
  return report ? 0 : 1;
}
}
