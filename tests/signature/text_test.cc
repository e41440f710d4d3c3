#include <bit>
#include <string>

#include "primcache/signature.h"
#include "support/shell.h"
#include "support/status.h"

namespace primcache::test::text_test {
namespace {

TEST(TextForm, IsWhatTheManualSays) {
  const Signature op = {
      .kind = OpKind::kConvolution,
      .operands = {{Arg::kSrc,
                    {DataType::kU8, {1, 3, 8}, Layout::Strided({48, 16, 2})}},
                   {Arg::kWeights,
                    {DataType::kS8, {16, 3, 3}, Layout::Tag("Acb8a")}},
                   {Arg::kDst,
                    {DataType::kF32, {1, 16, 3}, Layout::ChannelsLast()}}},
      .strides = {2},
      .post_ops = {{Algorithm::kClip, 0, 6},
                   {Algorithm::kRelu, 0.1F},
                   {Algorithm::kTanh}}};
  const std::string text =
      "convolution src=u8:1x3x8:@48x16x2 weights=s8:16x3x3:Acb8a "
      "dst=f32:1x16x3:channels_last "
      "strides=2 post_op=eltwise_clip:0:6 post_op=eltwise_relu:0.1 "
      "post_op=eltwise_tanh";
  EXPECT_EQ(ToString(op), text);
  EXPECT_EQ(*ParseSignature(text), op);
}

TEST(TextForm, TheManualListsEveryAlgorithm) {
  const std::string page = Shell("cat " + Fixture("../../docs/ops.md")).out;
  for (int value = 1; Name(static_cast<Algorithm>(value)) != "invalid"; ++value)
    EXPECT_TRUE(Contains(
        page, "`" + std::string(Name(static_cast<Algorithm>(value))) + "`"));
}

TEST(TextForm, KeepsEveryBitOfAFloat) {
  for (uint32_t bits : {0x80000000U, 0x00000001U, 0x3dcccccdU, 0x7f7fffffU,
                        0xff800000U, 0x7fc00123U}) {
    const auto value = std::bit_cast<float>(bits);
    const absl::StatusOr<Signature> read = ParseSignature(ToString(
        Signature{.alpha = value, .post_ops = {{Algorithm::kRelu, 0, value}}}));
    ASSERT_OK(read);
    EXPECT_EQ(std::bit_cast<uint32_t>(read->alpha), bits);
    EXPECT_EQ(std::bit_cast<uint32_t>(read->post_ops[0].beta), bits);
  }
}

TEST(TextForm, NamesWhatItCannotRead) {
  EXPECT_FAILS(ParseSignature(" "), "empty");
  EXPECT_FAILS(ParseSignature("gemm src=f32:1"), "\"gemm\" is not an op kind");
  for (const char* item :
       {"src=f32", "src=f33:1", "src=f32:1xx2", "src=f32:1:nchw", "axis=1.5",
        "colour=red", "post_op=relu", "axis=99999999999999999999"}) {
    EXPECT_FAILS(ParseSignature(std::string("matmul ") + item), item);
  }
  EXPECT_FAILS(ParseSignature("softmax axis=1 axis=2"), "a second time");
  EXPECT_FAILS(ParseSignature("matmul post_op=relu"),
               "such as post_op=eltwise_clip");
  EXPECT_FAILS(ParseSignature("matmul colour=red"), "no tensor or attribute");
}

TEST(ByteSize, CountsPaddingAndGapsButNotTheGapAtTheEnd) {
  EXPECT_EQ(*ByteSize({DataType::kF32, {2, 3, 5}, Layout::Tag("aBc8b")}), 320);
  EXPECT_EQ(*ByteSize({DataType::kF16, {2, 3}, Layout::Strided({10, 1})}), 26);
  EXPECT_EQ(*ByteSize({DataType::kS4, {3}}), 2);
  EXPECT_EQ(*ByteSize({DataType::kF32, {}}), 4);
  EXPECT_EQ(*ByteSize({DataType::kF32, {0, 3}, Layout::Strided({10, 1})}), 0);
}

}  // namespace
}  // namespace primcache::test::text_test
