#include "arrow.hpp"

#include <cstdio>
#include <stdexcept>

namespace brewery {
namespace {

constexpr int64_t NULLABLE = 2;

struct Exported {
  std::vector<std::shared_ptr<Buffer>> owners;
  std::vector<const void*> pointers;
  std::vector<int64_t> text_sizes;
};

}  // namespace

Column::Column(std::string_view format, size_t length, size_t value_bytes)
    : format(format), length(length),
      buffers{std::make_shared<Buffer>(length / 8 + 1), std::make_shared<Buffer>(value_bytes)} {
  std::memset(buffers[0]->data(), 0xFF, buffers[0]->size());
}

void Column::export_to(ArrowSchema& schema, ArrowArray& array) const {
  auto release_schema = [](ArrowSchema* released) {
    delete static_cast<std::string*>(released->private_data);
    released->release = nullptr;
  };
  auto* const owned = new std::string(format);
  schema = {owned->c_str(), "", nullptr, NULLABLE, 0, nullptr, nullptr, release_schema, owned};

  auto* exported = new Exported{buffers, {}, {}};
  for (const auto& buffer : buffers) exported->pointers.push_back(buffer->data());
  if (!null_count) exported->pointers[0] = nullptr;
  if (format == format::STR) {
    for (size_t i = 2; i < buffers.size(); ++i) exported->text_sizes.push_back(buffers[i]->size());
    exported->pointers.push_back(exported->text_sizes.data());
  }
  array = {};
  array.length = length;
  array.null_count = null_count;
  array.n_buffers = exported->pointers.size();
  array.buffers = exported->pointers.data();
  array.private_data = exported;
  array.release = [](ArrowArray* released) {
    delete static_cast<Exported*>(released->private_data);
    released->release = nullptr;
  };
}

Lent::Lent(ArrowArrayStream& stream) {
  ArrowSchema schema;
  if (stream.get_schema(&stream, &schema)) throw std::runtime_error("the column has no Arrow type");
  format = schema.format;
  schema.release(&schema);
  int precision, places, bits = 128;
  if (std::sscanf(format.c_str(), "d:%d,%d,%d", &precision, &places, &bits) >= 2 && bits == 128 && places <= 38) {
    scale = places;
  }

  ArrowArray next = {};
  const bool failed = stream.get_next(&stream, &array_) || (array_.release && stream.get_next(&stream, &next));
  if (failed || next.release) {
    if (next.release) next.release(&next);
    if (array_.release) array_.release(&array_);
    throw std::invalid_argument("the column is not in one piece");
  }
  if (!array_.release) array_ = {};
  if (array_.n_buffers < 2) return;
  validity_ = array_.null_count ? array_.buffers[0] : nullptr;
  values_ = array_.buffers[1];
}

Lent::~Lent() {
  if (array_.release) array_.release(&array_);
}

}  // namespace brewery
