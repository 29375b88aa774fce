// JPEG, through libjpeg-turbo. No other file depends on whether the build has it.
#pragma once

#include "image/header.h"
#include "image/resize.h"

namespace tfrio::image {

// Such as "libjpeg-turbo 3.1.0", or null in a build without it.
extern const char* const kJpegLibrary;

// One serves a thread, and holds its memory from one picture to the next.
class JpegDecoder {
 public:
  static bool decodes(const Header& header) { return kJpegLibrary && header.is_usual_jpeg; }

  // The target is gray or RGB, and the crop lies in the image. Rows below the crop are not
  // decoded. Throws a Fault, and then the target is partly written.
  void decode(Span encoded, const Header& header, const View& view, Target target);

 private:
  Buffer padded_, strip_;
  Resizer resizer_;
};

}  // namespace tfrio::image
