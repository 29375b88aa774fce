#include "image/batch.h"

#include <map>
#include <memory>

#include "image/jpeg.h"

namespace tfrio::image {
namespace {

// Decoding this many takes a few times as long as starting a thread.
constexpr size_t kPixelsWorthAHelper = 50'000;

template <class Step>
void attempt(std::vector<Item>& items, size_t number, Step step) try {
  if (!items[number].fault) step(items[number]);
} catch (Fault& fault) {
  items[number].fault = std::move(fault.at(Fault::kUnknown, number));
}

void find_repeats(std::vector<Item>& items) {
  const auto key = [](const Item& item) {
    const auto& [crop, flip, nearest] = item.view;
    return std::tuple(item.encoded.data, item.encoded.size, crop.top, crop.left, crop.height,
                      crop.width, flip, nearest);
  };
  std::map<decltype(key({})), size_t> first;
  for (size_t i = 0; i < items.size(); ++i) {
    if (items[i].fault) continue;
    const auto [place, is_new] = first.try_emplace(key(items[i]), i);
    if (!is_new) items[i].original = place->second;
  }
}

}  // namespace

void read_headers(std::vector<Item>& items) {
  for (size_t i = 0; i < items.size(); ++i) {
    attempt(items, i, [](Item& item) {
      item.header = read_header(item.encoded);
      item.view.crop = {0, 0, item.header->height, item.header->width};
    });
  }
}

void refuse_larger(std::vector<Item>& items, double most_pixels) {
  for (size_t i = 0; i < items.size(); ++i) {
    attempt(items, i, [=](Item& item) {
      const size_t height = item.header->height, width = item.header->width;
      if (height * width <= most_pixels) return;
      throw Fault(Cause::limit, "it has " + std::to_string(width) + " by " +
                                    std::to_string(height) +
                                    " pixels, more than PIL.Image.MAX_IMAGE_PIXELS allows");
    });
  }
}

std::vector<size_t> decode(std::vector<Item>& items, bool gray_or_rgb, Team& team, size_t threads,
                           std::function<void()> poll) {
  std::vector<size_t> ours, others;
  size_t pixels = 0;
  find_repeats(items);
  for (size_t i = 0; i < items.size(); ++i) {
    if (items[i].original) continue;
    attempt(items, i, [&](Item& item) {
      const Header& header = *item.header;
      if (header.format == Format::jpeg) require_jpeg_end(item.encoded);
      const bool is_ours = gray_or_rgb && item.target.channels % 2 && JpegDecoder::decodes(header);
      (is_ours ? ours : others).push_back(i);
      if (is_ours) pixels += header.height * header.width;
    });
  }
  if (ours.empty()) return others;

  const auto make = [&] {
    return [&, decoder = std::make_shared<JpegDecoder>()](size_t n) {
      attempt(items, ours[n], [&](Item& item) {
        decoder->decode(item.encoded, *item.header, item.view, item.target);
      });
    };
  };
  const size_t worth_a_helper = 1 + kPixelsWorthAHelper * ours.size() / pixels;
  share({ours.size(), worth_a_helper, make, std::move(poll)}, team, threads);
  return others;
}

void copy_repeats(std::vector<Item>& items) {
  for (size_t i = 0; i < items.size(); ++i) {
    if (!items[i].original) continue;
    attempt(items, i, [&](Item& item) {
      const Item& original = items[*item.original];
      if (original.fault) throw *original.fault;
      copy_bytes(item.target.data, original.target.data, item.target.bytes() * item.sample_bytes);
    });
  }
}

}  // namespace tfrio::image
