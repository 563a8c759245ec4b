#include "cli/text_file.hpp"

#include <fmt/format.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/istreamwrapper.h>
#include <rapidjson/stringbuffer.h>

#include <cerrno>
#include <fstream>
#include <system_error>

#include "cli/text.hpp"

namespace tilefold::cli {

void read_lines(std::istream& bytes, const LineReader& read) {
  using ToUtf8 = rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>;
  rapidjson::IStreamWrapper source(bytes);
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::IStreamWrapper> text(source);
  rapidjson::StringBuffer line;
  size_t number = 1;
  bool is_text = true;
  while (is_text && text.Peek() != 0) {
    if (text.Peek() == '\n' || text.Peek() == '\r') {
      if (text.Take() == '\r' && text.Peek() == '\n') text.Take();
      read(line.GetString(), number++);
      line.Clear();
    } else if (line.GetSize() >= kMaxLineBytes) {
      throw UsageError(fmt::format("line {} is over {} long", number, format_bytes(kMaxLineBytes)));
    } else {
      is_text = ToUtf8::Transcode(text, line);
    }
  }
  // The stream gives 0 both at the end and for a NUL, after which there is more to take.
  const size_t taken = text.Tell();
  text.Take();
  if (!is_text || text.Tell() > taken) {
    throw UsageError(fmt::format(
        "line {} is not text in UTF-8 or UTF-16, or mixes the two; save the file as UTF-8",
        number));
  }
  if (bytes.bad()) throw UsageError("cannot read the file to its end");
  read(line.GetString(), number);
}

void read_lines(const std::filesystem::path& path, const LineReader& read) {
  std::ifstream file(path, std::ios::binary);
  file.peek();  // A folder opens, but cannot be read.
  if (file.fail())
    throw UsageError("cannot read the file: " + std::generic_category().message(errno));
  read_lines(file, read);
}

}  // namespace tilefold::cli
