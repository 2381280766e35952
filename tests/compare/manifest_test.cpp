#include <gradcheck/core/text.hpp>

#include "tests/support/tensor_files.hpp"
#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

using Findings = std::vector<Finding>;

TEST_CASE("an audit gives every finding, in the order of the names") {
  const Manifest manifest{
      {"d", {2}, DType::F32}, {"b", {2, 3}, DType::BF16}, {"ok", {}, DType::I64}};
  const Manifest actual{{"z", {1}, StoredDType::parse("F8_E4M3")},
                        {"ok", {}, DType::I64},
                        {"b", {3, 2}, DType::F16},
                        {"a\n", {}, DType::U8}};
  const Findings findings = manifest.audit(actual);
  CHECK(findings == Findings{Extra{"a\n", {}, DType::U8}, ShapeMismatch{"b", {2, 3}, {3, 2}},
                             DtypeMismatch{"b", DType::BF16, DType::F16},
                             Missing{"d", {2}, DType::F32},
                             Extra{"z", {1}, StoredDType::parse("float8_e4m3fn")}});
  CHECK(detail::join(findings, "\n", [](const Finding& each) { return to_string(each); }) ==
        R"(extra a\x0a: got u8[]
shape-mismatch b: expected [2, 3], got [3, 2]
dtype-mismatch b: expected bf16, got f16
missing d: expected f32[2]
extra z: got f8_e4m3[1])");
  CHECK(findings[3].name() == "d");
  CHECK(findings[3].label() == "missing");
  CHECK(findings[3] != Missing{"d", {2}, DType::F16});
  CHECK(manifest.with_allowed_extra("[a-y]*").audit(actual) ==
        Findings(findings.begin() + 1, findings.end()));
  CHECK(manifest.audit(manifest).empty());
  CHECK_ERROR((Manifest{{"a", {}, DType::F32}, {"a", {}, DType::F32}}), "duplicate name 'a'");
}

TEST_CASE("random manifests come back from their JSON, and fit their checkpoints") {
  const Scratch scratch;
  for (int seed = 0; seed < 100; ++seed) {
    const NamedTensors tensors = random_tensors(Random(seed));
    const Manifest manifest =
        Manifest::of_tensors(tensors).with_allowed_extra(random_name(Random(seed)));
    CHECK(Manifest::from_json(manifest.to_json()) == manifest);
    write_safetensors(scratch.path("a"), tensors);
    CHECK(manifest.audit(scratch.path("a")).empty());
  }
}

TEST_CASE("a manifest reads the same however it was saved") {
  const Scratch scratch;
  for (const std::string dtype : {"f32", "F32", "float32", "torch.float32"}) {
    const std::string text =
        "\xef\xbb\xbf{\"tensors\":\r\n{\"é\": {\"dtype\": \"" + dtype + "\", \"shape\": [2]}}}\r\n";
    CHECK(Manifest::read(scratch.write("m", text)) == Manifest{{"é", {2}, DType::F32}});
  }
  const auto read = [&](const std::string& text) {
    return Manifest::read(scratch.write("m", text));
  };
  CHECK_ERROR(read(""), "m: not valid JSON");
  CHECK_ERROR(read("[]"), "not a manifest");
  CHECK_ERROR(read(R"({"format": 2})"), "a manifest of format 2");
  CHECK_ERROR(read(R"({"tensors": {}, "allow_extras": []})"), "did you mean 'allow_extra'?");
  CHECK_ERROR(read(R"({"tensors": {"a": {}, "a": {}}})"), "duplicate name 'a'");
  CHECK_ERROR(read(R"({"tensors": {"a": {"shape": "2x3"}}})"), "tensor 'a': expected a list");
}

TEST_CASE("a sharded checkpoint is read by its index or its folder") {
  const Scratch scratch;
  std::filesystem::create_directory(scratch.path("model"));
  write_safetensors(scratch.path("model/1.safetensors"), {{"a", Tensor(DType::F16, {2})}});
  write_safetensors(scratch.path("blob"), {{"b", Tensor(DType::I8, {})}});
  std::filesystem::create_symlink("../blob", scratch.path("model/2.safetensors"));
  const Manifest expected{{"a", {2}, DType::F16}, {"b", {}, DType::I8}};
  CHECK(Manifest::of_checkpoint(scratch.path("model")) == expected);

  write_safetensors(scratch.path("model/old.safetensors"), {{"a", Tensor()}});
  CHECK_ERROR(Manifest::of_checkpoint(scratch.path("model")),
              "old.safetensors: duplicate name 'a'");
  const auto index = [&](const std::string& shard) {
    return scratch.write(
        "model/model.safetensors.index.json",
        R"({"metadata": {}, "weight_map": {"a": "./1.safetensors", "b": ")" + shard + "\"}}");
  };
  CHECK(Manifest::of_checkpoint(index("2.safetensors")) == expected);
  CHECK(Manifest::of_checkpoint(scratch.path("model")) == expected);
  CHECK_ERROR(Manifest::of_checkpoint(index("3.safetensors")), "3.safetensors: No such file");
  CHECK_ERROR(Manifest::of_checkpoint(index("1.safetensors")),
              "puts 'b' in 1.safetensors, which has no such");
  for (const std::string& shard :
       {std::string("../blob"), std::string("x/../../blob"), scratch.path("blob")})
    CHECK_ERROR(Manifest::of_checkpoint(index(shard)),
                "index.json: the shard path '" + shard + "' leaves its folder");
}

TEST_CASE("gradcheck manifest writes and checks, from headers alone") {
  const Scratch scratch;
  const auto manifest = [&](const std::string& arguments) {
    return run_shell("cd " + detail::shell_word(scratch.path("")) + " && " + gradcheck_command() +
                     " manifest " + arguments);
  };
  const std::string header = safetensors_bytes(
      R"({"w":{"dtype":"F4","shape":[200000000000],"data_offsets":[0,100000000000]}})", "");
  std::filesystem::resize_file(scratch.write("huge", header), header.size() + 100'000'000'000);
  write_safetensors(scratch.path("small"), {{"cache.k", Tensor()}});

  CHECK(manifest("write huge -o m.json --allow-extra 'x*'").status == 0);
  CHECK(manifest("write huge -o m.json").status == 0);
  CHECK(manifest("write huge -o - >/dev/full").status == 2);
  CHECK(manifest("write huge -o - --allow-extra 'x*'").out == scratch.read("m.json"));
  CHECK(manifest("check huge m.json").status == 0);
  const Outcome other = manifest("check small m.json");
  CHECK(other.status == 1);
  CHECK(other.out ==
        "extra cache.k: got f64[0]\nmissing w: expected f4[200000000000]\n\n1 tensor expected: 2 "
        "findings\n");
  CHECK_THAT(manifest("check small m.json --allow-extra 'cache.*'").out, !Mentions("extra"));
  CHECK_THAT(manifest("write huge -o small").err, Mentions("not replaced"));
  for (const char* bad :
       {"", "write huge", "check m.json huge", "check huge absent", "write . -o m.json"})
    CHECK(manifest(bad).status == 2);
}

TEST_CASE("a file of inputs that does not fit its op gets the same findings") {
  const Scratch scratch;
  const auto misfit = [&](const std::string& op, const NamedTensors& tensors,
                          const Attrs& attrs = {}) {
    write_safetensors(scratch.path("in"), tensors);
    return error_of(
        [&] { GradientTestCase::from_file(catalogue(op), scratch.path("in"), {}, attrs); });
  };
  const auto f32 = [](const Shape& shape) { return Tensor(DType::F32, shape); };
  CHECK_THAT(misfit("layer_norm", {{"x", f32({4, 32})},
                                   {"weight", f32({31})},
                                   {"bais", f32({32})},
                                   {"upstream", f32({4})}}),
             Mentions("\n  extra bais: got f32[32]\n  missing bias: expected f32[32]"
                      "\n  shape-mismatch upstream: expected [4, 32], got [4]"
                      "\n  shape-mismatch weight: expected [32], got [31]"));
  CHECK_THAT(misfit("cross_entropy", {{"logits", f32({4, 9})}, {"labels", f32({4})}}),
             Mentions("dtype-mismatch labels: expected i64, got f32"));
  CHECK_THAT(misfit("tanh", {{"x", Tensor(DType::I32, {2})}}),
             Mentions("dtype-mismatch x: expected f32, got i32"));
  CHECK_THAT(
      misfit("layer_norm", {{"x", f32({2, 4, 16})}, {"weight", f32({15})}, {"bias", f32({16})}}),
      Mentions("weight: expected [16], got [15]") && !Mentions("mismatch x") &&
          !Mentions("mismatch bias"));
  CHECK_THAT(misfit("softmax", {{"x", f32({4, 8})}}, {{"axis", 2}}),
             Mentions("softmax(x; axis=2): axis 2 is out of range"));
  CHECK_THAT(misfit("concat", {{"input0", f32({1, 3})}, {"input1", f32({2, 3})}}, {{"axis", 0}}),
             Mentions(kNothingThrown));
}

}  // namespace
}  // namespace gradcheck::testing
