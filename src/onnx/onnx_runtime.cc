#include "onnx/onnx_runtime.h"

#include "onnx/patterns.h"

namespace primcache::onnx {
namespace {

Value ReadValue(const Ort::ConstValueInfo& info) {
  Value value = {.name = info.GetName()};
  const OrtTypeInfo* described = nullptr;
  // A value may have no type at all.
  const Ort::Status unknown(
      Ort::GetApi().GetValueInfoTypeInfo(info, &described));
  const Ort::ConstTypeInfo type(described);
  if (described == nullptr || type.GetONNXType() != ONNX_TYPE_TENSOR)
    return value;
  const auto tensor = type.GetTensorTypeAndShapeInfo();
  const ONNXTensorElementDataType element = tensor.GetElementType();
  value.type = element == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT   ? Value::kFloat
               : element == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64 ? Value::kInt64
                                                                : Value::kOther;
  if (tensor.HasShape()) value.dims = tensor.GetShape();
  if (value.type != Value::kOther && info.IsConstantInitializer()) {
    Ort::ConstValue constant;
    Ort::ThrowOnError(info.GetInitializer(constant).release());
    value.is_constant = true;
    value.dims = constant.GetTensorTypeAndShapeInfo().GetShape();
    value.count = constant.GetTensorTypeAndShapeInfo().GetElementCount();
    value.data = constant.GetTensorRawData();
  }
  return value;
}

Node::Attribute ReadAttribute(const Ort::ConstOpAttr& attribute) {
  const auto one = [&](auto value) -> Node::Attribute {
    Ort::ThrowOnError(attribute.GetValue(value).release());
    return value;
  };
  Integers list;
  switch (attribute.GetType()) {
    case ORT_OP_ATTR_INT:
      return one(int64_t{0});
    case ORT_OP_ATTR_FLOAT:
      return one(0.0F);
    case ORT_OP_ATTR_STRING:
      return one(std::string());
    case ORT_OP_ATTR_INTS:
      Ort::ThrowOnError(attribute.GetValueArray(list).release());
      return list;
    default:
      return {};
  }
}

}  // namespace

Graph ReadGraph(const Ort::ConstGraph& given) {
  Graph graph;
  std::map<std::string, int> indexes;
  const auto index_of = [&](const Ort::ConstValueInfo& info) {
    if (info == nullptr || info.GetName().empty()) return kAbsent;
    const auto [found, is_new] =
        indexes.try_emplace(info.GetName(), indexes.size());
    if (is_new) graph.values.push_back(ReadValue(info));
    return found->second;
  };
  for (const Ort::ConstNode& each : given.GetNodes()) {
    const std::string domain = each.GetDomain();
    Node node = {
        .op = (domain.empty() ? "" : domain + ".") + each.GetOperatorType(),
        .version = each.GetSinceVersion(),
        .covers = {graph.nodes.size()}};
    const char* provider = nullptr;
    Ort::ThrowOnError(Ort::GetApi().Node_GetEpName(each, &provider));
    node.has_a_provider = provider != nullptr && *provider != '\0';
    for (const auto& list : {each.GetInputs(), each.GetImplicitInputs()}) {
      for (const Ort::ConstValueInfo& input : list)
        node.inputs.push_back(index_of(input));
    }
    for (const Ort::ConstValueInfo& output : each.GetOutputs()) {
      const int index = node.outputs.emplace_back(index_of(output));
      if (index != kAbsent)
        graph.values[index].is_dequantized =
            node.op.ends_with("DequantizeLinear");
    }
    for (const Ort::ConstOpAttr& attribute : each.GetAttributes())
      node.attributes[attribute.GetName()] = ReadAttribute(attribute);
    graph.nodes.push_back(std::move(node));
  }
  for (const Ort::ConstValueInfo& output : given.GetOutputs()) {
    const int index = index_of(output);
    graph.values[index].is_output = true;
  }
  JoinSpeltOutFunctions(graph);
  return graph;
}

}  // namespace primcache::onnx
