// The C API: lazy streams.
#include "stream/stream.hpp"

#include "api/handles.hpp"
#include "tenon/sdk/sized.hpp"

using namespace tenon;
using namespace tenon::core;

struct TenonStream {
  Stream stream;
  std::vector<TenonArgument> arguments{};  // kept, so that an op need not allocate
};

TenonStatus tenon_stream_create(TenonContext* context, TenonStream** stream) {
  return api_call([&] {
    TenonStream*& result = given(stream, "stream");
    result = new TenonStream{Stream(given(context, "context").context)};
  });
}

void tenon_stream_release(TenonStream* stream) { delete stream; }

TenonStatus tenon_stream_tensor(TenonStream* stream, const TenonTensor* tensor,
                                TenonValueId* value) {
  return api_call([&] {
    TenonValueId& result = given(value, "value");
    result = given(stream, "stream").stream.add_tensor(given(tensor, "tensor").tensor);
  });
}

TenonStatus tenon_stream_number(TenonStream* stream, double number, TenonValueId* value) {
  return api_call([&] {
    TenonValueId& result = given(value, "value");
    result = given(stream, "stream").stream.add_number(number);
  });
}

TenonStatus tenon_stream_apply(TenonStream* stream, const char* op, const TenonValueId* inputs,
                               uint32_t input_count, const TenonArgument* arguments,
                               uint32_t argument_count, uint32_t argument_stride,
                               TenonValueId* value) {
  return api_call([&] {
    TenonValueId& result = given(value, "value");
    std::vector<TenonArgument>& whole = given(stream, "stream").arguments;
    whole.clear();
    const auto* bytes =
        reinterpret_cast<const std::byte*>(given(arguments, argument_count, "arguments").data());
    for (size_t i = 0; i < argument_count; ++i) {
      whole.push_back(
          sdk::read_sized(reinterpret_cast<const TenonArgument*>(bytes + i * argument_stride)));
    }
    result = stream->stream.apply(&given(op, "op"), given(inputs, input_count, "inputs"), whole);
  });
}

TenonStatus tenon_stream_drop(TenonStream* stream, TenonValueId value) {
  return api_call([&] { given(stream, "stream").stream.drop(value); });
}

TenonStatus tenon_stream_value_info(const TenonStream* stream, TenonValueId value,
                                    TenonValueInfo* info) {
  return api_call(
      [&] { sdk::write_sized(&given(info, "info"), given(stream, "stream").stream.info(value)); });
}

TenonStatus tenon_stream_flush(TenonStream* stream) {
  return api_call([&] { given(stream, "stream").stream.flush(); });
}

TenonStatus tenon_stream_read(TenonStream* stream, TenonValueId value, void* target,
                              uint64_t bytes) {
  return api_call([&] {
    const TenonTensor tensor(given(stream, "stream").stream.evaluate(value, false));
    check(tenon_tensor_read(&tensor, target, bytes), "");
  });
}

TenonStatus tenon_stream_evaluate(TenonStream* stream, TenonValueId value, TenonTensor** tensor) {
  return api_call([&] {
    TenonTensor*& result = given(tensor, "tensor");
    result = new TenonTensor(given(stream, "stream").stream.evaluate(value, true));
  });
}

TenonStatus tenon_stream_statistics(const TenonStream* stream, TenonStreamStatistics* statistics) {
  return api_call([&] {
    sdk::write_sized(&given(statistics, "statistics"), given(stream, "stream").stream.statistics());
  });
}
