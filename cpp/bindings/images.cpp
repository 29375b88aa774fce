#include <chrono>

#include "bindings/bindings.h"
#include "image/batch.h"
#include "image/jpeg.h"

namespace tfrio::bindings {
namespace {

using Bools = py::array_t<bool, py::array::c_style | py::array::forcecast>;
using PixelArray = py::array_t<uint8_t, py::array::c_style>;

// A shape is the height, width, channels and bytes a sample. A crop is an `image::Box`.
constexpr py::ssize_t kShapeFields = 4, kCropFields = 4;

void require(bool holds, const char* message) {
  if (!holds) throw py::value_error(message);
}

image::Box box_at(const int64_t* crop) { return load<image::Box>(crop); }

size_t bytes_in(const int64_t* shape) {
  return byte_count(byte_count(shape[0], shape[1]), byte_count(shape[2], shape[3]));
}

py::dtype sample_type(const int64_t* shape) {
  require(shape[3] == 1 || shape[3] == 2, "a sample has one byte or two");
  return numpy_dtype(shape[3] == 1 ? DType::uint8 : DType::uint16);
}

// Lets Ctrl-C end a long call, without asking for the GIL in a short one.
std::function<void()> signal_checker(const ReleaseGil& released) {
  using Clock = std::chrono::steady_clock;
  constexpr static auto kPeriod = std::chrono::milliseconds(200);
  return [&released, due = Clock::now() + kPeriod]() mutable {
    if (Clock::now() < due) return;
    released.check_signals();
    due = Clock::now() + kPeriod;
  };
}

class Images {
 public:
  explicit Images(const py::sequence& encoded) {
    for (const py::object value : encoded) {
      if (!PyObject_CheckBuffer(value.ptr())) {
        throw py::type_error("an encoded image is bytes or a memoryview, and number " +
                             std::to_string(items_.size()) + " is " +
                             Py_TYPE(value.ptr())->tp_name);
      }
      items_.emplace_back().encoded = held_.emplace_back(value).span();
    }
  }

  // The shape of each image, which is zeros for a bad one, and the faults.
  py::tuple headers() {
    image::read_headers(items_);
    Int64Array shapes({static_cast<py::ssize_t>(items_.size()), kShapeFields});
    int64_t* shape = shapes.mutable_data();
    for (const image::Item& item : items_) {
      const auto header = item.header.value_or(image::Header{{}, 0, 0, 0, 0});
      for (size_t size : {header.height, header.width, header.channels, header.sample_bytes})
        *shape++ = size;
    }
    return py::make_tuple(shapes, take_faults());
  }

  // Makes room for all images, and fills what the core can of `rows`. Returns that room, the rows
  // that are left to fill, and the faults.
  py::tuple decode(const Int64Array& shapes, bool stacked, const Int64Array& crops,
                   const Bools& flips, bool nearest, const Bools& rows, bool gray_or_rgb,
                   image::Team& team, size_t threads) {
    const auto count = static_cast<py::ssize_t>(items_.size());
    require(count && shapes.size() == count * kShapeFields && crops.size() == count * kCropFields &&
                flips.size() == count && rows.size() == count,
            "each image needs a shape, a crop and a flip");
    const py::object pixels = stacked ? make_stack(shapes.data()) : make_list(shapes.data());
    std::vector<size_t> chosen, left;
    for (py::ssize_t i = 0; i < count; ++i) {
      if (!rows.data()[i]) continue;
      image::Item& item = items_[i];
      item.view = {box_at(crops.data() + i * kCropFields), flips.data()[i], nearest};
      require(item.header && item.view.crop.lies_in(item.header->height, item.header->width) &&
                  item.target.bytes(),
              "a crop must lie in its image, and give some pixels");
      require(!gray_or_rgb || item.header->format != image::Format::jpeg ||
                  item.target.channels == 1 || item.target.channels == 3,
              "gray has one channel, and RGB three");
      chosen.push_back(i);
    }
    {
      const ReleaseGil released;
      left = image::decode(items_, chosen, gray_or_rgb, team, threads, signal_checker(released));
    }
    return py::make_tuple(pixels, left, take_faults());
  }

 private:
  void aim(size_t item, uint8_t* data, const int64_t* shape) {
    const auto sizes = load<std::array<size_t, 3>>(shape);
    items_[item].target = {data, sizes[0], sizes[1], sizes[2]};
  }

  // Every image gets the first one's shape.
  py::object make_stack(const int64_t* shape) {
    const size_t each = bytes_in(shape);
    Buffer buffer;
    buffer.resize(byte_count(items_.size(), each));
    for (size_t i = 0; i < items_.size(); ++i) aim(i, buffer.data() + i * each, shape);
    const Shape sizes{static_cast<int64_t>(items_.size()), shape[0], shape[1], shape[2]};
    return own_array(sample_type(shape), sizes, std::move(buffer));
  }

  py::object make_list(const int64_t* shape) {
    py::list images;
    for (size_t i = 0; i < items_.size(); ++i, shape += kShapeFields) {
      Buffer buffer;
      buffer.resize(bytes_in(shape));
      aim(i, buffer.data(), shape);
      images.append(
          own_array(sample_type(shape), {shape[0], shape[1], shape[2]}, std::move(buffer)));
    }
    return std::move(images);
  }

  py::list take_faults() {
    py::list faults;
    for (image::Item& item : items_) {
      if (item.fault) faults.append(to_python(*std::exchange(item.fault, std::nullopt)));
    }
    return faults;
  }

  std::vector<Borrowed> held_;
  std::vector<image::Item> items_;
};

template <class Byte>
image::Picture<Byte> picture_of(Byte* data, const PixelArray& array) {
  require(array.ndim() == 3 && array.size(), "pixels are [H, W, C], and not empty");
  const auto sizes = load<std::array<size_t, 3>>(array.shape());
  return {data, sizes[0], sizes[1], sizes[2]};
}

void resize_image(const PixelArray& from, const std::array<int64_t, kCropFields>& crop, bool flip,
                  bool nearest, bool has_alpha, PixelArray to) {
  const image::Source source = picture_of(from.data(), from);
  const image::Target target = picture_of(to.mutable_data(), to);
  const image::View view{box_at(crop.data()), flip, nearest};
  require(source.channels == target.channels && source.channels <= image::kMostChannels &&
              view.crop.lies_in(source.height, source.width),
          "the channels must agree, and the crop lie in its image");
  const ReleaseGilFor work(source.bytes() + target.bytes());
  image::resize(source, view, has_alpha, target);
}

}  // namespace

void register_images(py::module_& module) {
  module.attr("JPEG_LIBRARY") = image::kJpegLibrary;
  py::class_<image::Team>(module, "Team")
      .def(py::init<int64_t>())
      .def_property_readonly("size", &image::Team::size)
      .def("enter", &image::Team::enter)
      .def("hire", &image::Team::hire)
      .def("leave", &image::Team::leave);
  py::class_<Images>(module, "Images")
      .def(py::init<const py::sequence&>())
      .def("headers", &Images::headers)
      .def("decode", &Images::decode);
  module.def("resize_image", resize_image, py::arg(), py::arg(), py::arg(), py::arg(), py::arg(),
             py::arg().noconvert());
}

}  // namespace tfrio::bindings
