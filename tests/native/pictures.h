// Small JPEG files of every layout.
#pragma once

#include <algorithm>
#include <cstdio>  // before jpeglib.h, which uses FILE

// clang-format off
#include <jpeglib.h>
// clang-format on

#include "check.h"

namespace tfrio::testing {

inline std::string sample_jpeg(Random& random) {
  jpeg_compress_struct info;
  jpeg_error_mgr errors;
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  unsigned char* file = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&info, &file, &size);

  info.image_height = 1 + random.below(70);
  info.image_width = 1 + random.below(70);
  info.input_components = random.pick({1, 3, 3, 3, 4});
  const J_COLOR_SPACE spaces[] = {JCS_UNKNOWN, JCS_GRAYSCALE, JCS_UNKNOWN, JCS_RGB, JCS_CMYK};
  info.in_color_space = spaces[info.input_components];
  jpeg_set_defaults(&info);
  jpeg_set_quality(&info, 5 + random.below(25), TRUE);
  info.comp_info[0].v_samp_factor = random.pick({1, 2});
  info.comp_info[0].h_samp_factor = random.pick({1, 2, 4 / info.comp_info[0].v_samp_factor});
  info.restart_interval = random.pick({0, 0, 2});
  info.optimize_coding = TRUE;
  if (random.one_in(4)) jpeg_simple_progression(&info);

  jpeg_start_compress(&info, TRUE);
  while (info.next_scanline < info.image_height) {
    std::string noise = random.bytes(info.image_width * info.input_components);
    JSAMPROW row = reinterpret_cast<JSAMPROW>(noise.data());
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  const std::string bytes(file, file + size);
  std::free(file);
  return bytes;
}

}  // namespace tfrio::testing
