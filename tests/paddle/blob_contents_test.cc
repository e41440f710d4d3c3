// Blobs that hold primitives and buffers.

#include <memory>
#include <string>
#include <vector>

#include "examples/paddle_style/kernels.h"
#include "primcache/paddle.h"
#include "primcache/primcache.h"
#include "primcache/sizing.h"
#include "support/scenario.h"
#include "support/status.h"

#define PADDLE_GET_CONST(T, value) (value).template get<T>()

namespace primcache::test::blob_contents_test {
namespace {

using paddle::Executable;
using paddle::OneDNNContext;
using Desc = dnnl::memory::desc;

constexpr size_t kMebibyte = size_t{1} << 20;

Desc Row(int64_t size) {
  return {{size}, dnnl::memory::data_type::f32, dnnl::memory::format_tag::a};
}

// Like Paddle's handlers, it is a template that reads an attribute.
template <typename T>
class Scaling
    : public paddle::OneDNNHandlerNoCachingT<T, dnnl::eltwise_forward> {
 public:
  template <typename DeviceContext>
  Scaling(const DeviceContext& dev_ctx, int64_t size)
      : Scaling::OneDNNHandlerNoCachingT(dev_ctx.GetEngine(),
                                         dev_ctx.GetPlace()) {
    this->AcquireForwardPrimitiveDescriptor(
        dnnl::prop_kind::forward_inference, dnnl::algorithm::eltwise_linear,
        Row(size), Row(size), PADDLE_GET_CONST(T, dev_ctx.GetDnnAttr("scale")),
        0.0F);
  }
};

struct Kept {
  Executable primitive;
  dnnl::memory dst;
};

class BlobContents : public testing::Test {
 protected:
  void SetUp() override { OneDNNContext::SetDnnAttr("scale", 2.0F); }
  void TearDown() override {
    OneDNNContext::ClearDnnAttr();
    set_cur_session_id(kDefaultSession);
  }

  // As Paddle's fc does, with another blob looked up and stored in between.
  void Keep(const std::string& name, int64_t size) {
    ASSERT_EQ(dev_ctx_.GetBlob(name), nullptr);
    const Scaling<float> handler(dev_ctx_, size);
    std::shared_ptr<Executable> primitive;
    primitive = handler.AcquireForwardPrimitive();
    auto kept = std::make_shared<Kept>();
    kept->primitive = *primitive;
    kept->dst = *handler.AcquireDstMemory();
    if (dev_ctx_.GetBlob("weights") == nullptr)
      dev_ctx_.SetBlob("weights",
                       std::make_shared<std::vector<char>>(weights_bytes_));
    dev_ctx_.SetBlob(name, kept);
  }
  size_t Charged() const { return context_.GetStats().bytes.primitives; }
  void InSession7(const std::function<void()>& task) {
    OnThreads(1, [&](int) {
      set_cur_session_id(7);
      task();
    });
  }

  Context context_{{.budget_bytes = 16 * kMebibyte}};
  OneDNNContext dev_ctx_{context_};
  size_t weights_bytes_ = 1;
};

TEST_F(BlobContents, AreChargedOnceAndAreNotPinned) {
  weights_bytes_ = 2 * kMebibyte;
  Keep("first", kMebibyte / 4);
  Keep("second", kMebibyte / 4);
  const size_t primitive = EstimateBytes(OpKind::kEltwise, "jit", 0);
  EXPECT_GE(Charged(), 4 * kMebibyte + 2 * primitive);
  EXPECT_LT(Charged(), 5 * kMebibyte);
  EXPECT_EQ(context_.GetStats().bytes.pinned, 0);
  dev_ctx_.ResetBlobMap();
  EXPECT_EQ(Charged() + context_.GetStats().bytes.pinned, 0);
}

TEST_F(BlobContents,
       DoNotIncludeWhatAHandlerHasFreedOrWhatPlainDataCannotHold) {
  Scaling<float>(dev_ctx_, kMebibyte).AcquireDstMemory();
  dev_ctx_.SetBlob("names", std::make_shared<std::vector<std::string>>());
  const Scaling<float> alive(dev_ctx_, 8);
  dev_ctx_.SetBlob("number", std::make_shared<int>());
  EXPECT_LT(Charged(), 2048);
}

TEST_F(BlobContents, KeepTheBlobsThatTheyWereBuiltOnOrGoWithThem) {
  weights_bytes_ = 4 * kMebibyte;
  Keep("hot", 8);
  for (int i = 0; i < 40; ++i) {
    ASSERT_NE(dev_ctx_.GetBlob("hot"), nullptr);
    dev_ctx_.SetBlob(std::to_string(i), std::make_shared<int>(), kMebibyte);
  }
  EXPECT_NE(dev_ctx_.GetBlob("weights"), nullptr);
  Keep("newest", 8);
  context_.SetBudget(3 * kMebibyte);
  EXPECT_EQ(dev_ctx_.GetBlob("hot"), nullptr);
  EXPECT_EQ(dev_ctx_.GetBlob("newest"), nullptr);
}

TEST_F(BlobContents, OfAHandlerArePrivateToTheirThreadInANamedSession) {
  set_cur_session_id(7);
  Keep("kept", 8);
  const std::shared_ptr<Kept> own = dev_ctx_.GetBlob<Kept>("kept");
  ASSERT_NE(own, nullptr);
  InSession7([&] {
    OneDNNContext::SetDnnAttr("scale", 2.0F);
    EXPECT_NE(dev_ctx_.GetBlob("weights"), nullptr);
    Keep("kept", 8);
    EXPECT_NE(dev_ctx_.GetBlob<Kept>("kept"), own);
  });
  EXPECT_EQ(dev_ctx_.GetBlob<Kept>("kept"), own);
  dev_ctx_.SetBlob("kept", std::shared_ptr<Kept>());
  EXPECT_EQ(dev_ctx_.GetBlob("kept"), nullptr);
}

TEST_F(BlobContents, APlainPrimitiveIsWeighedAndIsPrivate) {
  set_cur_session_id(7);
  const Desc square({64, 64}, dnnl::memory::data_type::f32,
                    dnnl::memory::format_tag::ab);
  const auto descriptor = std::make_shared<dnnl::matmul::primitive_desc>(
      dev_ctx_.GetEngine(), square, square, square);
  const size_t each =
      EstimateBytes(OpKind::kMatmul, descriptor->impl_info_str(), 0);
  dev_ctx_.SetBlob("descriptor", descriptor);
  EXPECT_GE(Charged(), each);
  dev_ctx_.SetBlob("primitive", std::make_shared<dnnl::matmul>(*descriptor));
  EXPECT_GE(Charged(), 2 * each);
  InSession7([&] {
    EXPECT_NE(dev_ctx_.GetBlob("descriptor"), nullptr);
    EXPECT_EQ(dev_ctx_.GetBlob("primitive"), nullptr);
  });
}

TEST_F(BlobContents, EachThreadPointsAMemoryObjectOfItsOwnAtOneBuffer) {
  set_cur_session_id(7);
  auto memory =
      std::make_shared<dnnl::memory>(Row(kMebibyte), dev_ctx_.GetEngine());
  void* const buffer = memory->get_data_handle();
  if (context_.device().asynchronous()) GTEST_SKIP() << "it reads host memory";
  *static_cast<float*>(buffer) = 5;
  dev_ctx_.SetBlob("memory", memory);
  std::vector<float> other(kMebibyte);
  InSession7([&] {
    const auto theirs = dev_ctx_.GetBlob<dnnl::memory>("memory");
    EXPECT_EQ(theirs->get_data_handle(), buffer);
    theirs->set_data_handle(other.data());
    EXPECT_EQ(dev_ctx_.GetBlob<dnnl::memory>("memory")->get_data_handle(),
              other.data());
  });
  EXPECT_EQ(dev_ctx_.GetBlob<dnnl::memory>("memory")->get_data_handle(),
            buffer);

  dnnl::memory copy;
  InSession7([&] { copy = *dev_ctx_.GetBlob<dnnl::memory>("memory"); });
  memory.reset();
  context_.Clear();
  EXPECT_EQ(*static_cast<float*>(copy.get_data_handle()), 5);
}

TEST_F(BlobContents, AKernelThatKeepsThemIsRightAndStaysWithinTheBudget) {
  if (context_.device().asynchronous()) GTEST_SKIP() << "it reads host memory";
  context_.SetBudget(2 * kMebibyte);
  const std::vector<float> ones(size_t{16} * 16 * 16, 1);
  std::vector<float> out(4 * ones.size());
  for (int call = 0; call < 120; ++call) {
    const int64_t width = 60 + call / 2;
    examples::Upsample2xKernel(dev_ctx_, "f", ones.data(), ones.data(),
                               {1, 16, 2, width}, out.data());
    // A corner gets one tap of each channel, and the middle four.
    ASSERT_EQ(out[0], 16);
    ASSERT_EQ(out[2 * width + 1], 64);
  }
  const Stats stats = context_.GetStats();
  EXPECT_LE(stats.bytes.total(), 2 * kMebibyte);
  EXPECT_LT(dev_ctx_.GetCachedObjectsNumber(), 30);
  EXPECT_EQ(stats.bytes.pinned, 0);
}

TEST(AnEmptyExecutable, RefusesToRun) {
  const Executable none;
  EXPECT_FALSE(none);
  EXPECT_THROW(none->execute(OneDNNContext::tls().get_stream(), dnnl::memory(),
                             dnnl::memory()),
               paddle::Error);
}

}  // namespace
}  // namespace primcache::test::blob_contents_test
