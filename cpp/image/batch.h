// Many images at once: their headers, and then their pixels, on several threads.
#pragma once

#include <optional>
#include <vector>

#include "base/fault.h"
#include "image/header.h"
#include "image/pixels.h"
#include "image/team.h"

namespace tfrio::image {

// Keeps nothing alive: the encoded bytes and the target are the caller's.
struct Item {
  Span encoded;
  std::optional<Header> header;
  // Set for an item that is to be decoded.
  View view{};
  Target target{};
  // Its `record` is the item's number.
  std::optional<Fault> fault;
};

// Gives each item a header or a fault.
void read_headers(std::vector<Item>& items);

// Decodes the JPEG files among `chosen` that the core can, if the targets are `gray_or_rgb`.
// Returns the others, less those that are seen to be cut. See `share` for the last three arguments.
std::vector<size_t> decode(std::vector<Item>& items, const std::vector<size_t>& chosen,
                           bool gray_or_rgb, Team& team, size_t threads,
                           std::function<void()> poll);

}  // namespace tfrio::image
