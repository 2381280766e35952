#include "tests/support/tensor_files.hpp"
#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

Tensor matrix(double last = 6, DType dtype = DType::F32) {
  return {dtype, {2, 3}, {1, 2, 3, 4, 5, last}};
}

TEST_CASE("a Diff records each format, and then tells that tensor from another") {
  const Scratch scratch;
  for (const char* name : {"new/a.bin", "a.npy", "a.safetensors"}) {
    const Diff diff = Diff(scratch.path(name), 0.25).with_tensor("x");
    CHECK_ERROR(diff.compare(matrix()), std::string(name) + ": No such file");
    const Diff recorder = diff.with_recording();
    recorder(matrix(6, DType::BF16));
    CHECK(recorder.verdict() == Verdict::Skipped);
    CHECK(diff.compare(matrix(6.25)));
    CHECK(diff.compare(matrix(6.5)).worst.at(0).coordinates == std::vector<Index>{1, 2});
    CHECK_ERROR(diff.compare(Tensor(DType::F32, {5})), "it holds 6");
    CHECK(diff.verdict() == Verdict::Error);
  }
  CHECK(scratch.read("new/a.bin") == bytes_of(matrix()));
}

TEST_CASE("only a headerless file takes any shape, and a threshold is absolute") {
  const Scratch scratch;
  const Tensor flat(DType::F32, {6}, matrix(1e6).values());
  const std::string raw = scratch.write("raw", bytes_of(flat));
  CHECK(Diff(raw, 0).compare(matrix(1e6)));
  CHECK_FALSE(Diff(raw, 0.5).compare(matrix(1e6 + 1)));
  CHECK(Diff(raw, {.rtol = 1e-5, .atol = 0}).compare(matrix(1e6 + 1)));
  write_npy(scratch.path("no ending"), flat);
  CHECK(Diff(scratch.path("no ending")).compare(matrix(1e6)).description ==
        "expected shape [6], got [2, 3]");
  CHECK_ERROR(Diff(raw, -1), "tolerance");
  CHECK_ERROR(Diff(scratch.write("odd", "12345")).compare(flat), "5 bytes are no whole number");
  CHECK_ERROR(Diff(scratch.write("a.csv", "1,2\n")).compare(flat), "not text");
  CHECK_ERROR(Diff(scratch.write("a.dat", "1.5e+00\n2.5e+00\n")).compare(flat), "not text");
  CHECK_ERROR(Diff(scratch.write("ids", bytes_of(matrix(6, DType::I32)))).compare(flat),
              "if it holds integers");
}

TEST_CASE("recording loses nothing") {
  const Scratch scratch;
  const std::string path = scratch.path("a.safetensors");
  write_safetensors(path, {{"first", matrix()}}, {{"format", "pt"}});
  CHECK(Diff(path).compare(matrix()));
  CHECK_ERROR(Diff(path).record(matrix()), "needs a name");
  Diff(path).with_tensor("second").record(matrix(7));
  TensorFileMetadata metadata;
  CHECK(read_safetensors(path, metadata) ==
        NamedTensors{{"first", matrix()}, {"second", matrix(7)}});
  CHECK(metadata.at("format") == "pt");
  CHECK_ERROR(Diff(path).compare(matrix()), "it has 2 tensors; name one");
  CHECK_ERROR(Diff(path).with_tensor("frist").compare(matrix()), "did you mean 'first'?");
  CHECK_ERROR(Diff(scratch.path("raw")).record(matrix(0x1p24 + 1, DType::I32)), "f32 cannot hold");
}

TEST_CASE("recording replaces a tensor of any size, and no other file") {
  const Scratch scratch;
  const std::string notes = "twenty-four bytes long.\n";
  for (const auto& [name, bytes] : std::vector<std::pair<std::string, std::string>>{
           {"notes", notes},
           {"kernel.cpp", notes + notes},
           {"a.npy", notes},
           {"a.safetensors", notes},
           {"program", run_shell("head -c 4096 " + gradcheck_command()).out}}) {
    CAPTURE(name);
    CHECK_THROWS_AS(Diff(scratch.write(name, bytes)).record(matrix()), Error);
    CHECK(scratch.read(name) == bytes);
  }
  for (const char* name : {"raw", "b.npy"}) {
    const Diff diff(scratch.path(name));
    diff.record(Tensor(DType::F32, {3}, {0.1, -7, 1e-9}));
    diff.record(matrix());
    CHECK(diff.compare(matrix()));
  }
}

TEST_CASE("a Diff passes its tensor on, and remembers a failure") {
  const Scratch scratch;
  const Diff diff(scratch.write("raw", bytes_of(matrix())), 0);
  CHECK(diff.verdict() == Verdict::Skipped);
  const Tensor right = matrix();
  CHECK(&diff(right) == &right);
  CHECK(diff.verdict() == Verdict::Pass);
  CHECK(diff(matrix(7)) == matrix(7));
  diff(right);
  CHECK(diff.result().count == 1);
}

TEST_CASE("as an op, a Diff compares a case's input and gradient, and none of its reruns") {
  const Scratch scratch;
  const auto run = [&](double input, double upstream, bool records) {
    const Diff gradient = Diff(scratch.path("dx.npy"), 0).with_recording(records);
    const Diff diff =
        Diff(scratch.path("x.npy"), 0).with_recording(records).with_gradient(gradient);
    const Result result = GradientTestCase(diff.as_op(), DType::F32, {{2, 3}})
                              .with_input(0, matrix(input))
                              .with_upstream(matrix(upstream))
                              .with_property(GradientProperty::Linearity)
                              .with_property(GradientProperty::Subgradient)
                              .run();
    return std::tuple(result, diff.verdict(), gradient.verdict());
  };
  CHECK_THAT(std::get<0>(run(6, 9, false)), IsError("x.npy: No such file"));
  CHECK_THAT(std::get<0>(run(6, 9, true)), Passes("recorded"));
  CHECK(read_npy(scratch.path("dx.npy")) == matrix(9));

  const auto [right, right_forward, right_backward] = run(6, 9, false);
  CHECK_THAT(right, Passes("Diff: pass"));
  CHECK((right_forward == Verdict::Pass && right_backward == Verdict::Pass));
  CHECK_THAT(std::get<0>(run(7, 9, false)), Fails("x.npy: 1 of 6 elements not equal"));
  const auto [wrong, wrong_forward, wrong_backward] = run(6, 8, false);
  CHECK_THAT(wrong, Fails("dx.npy: 1 of 6"));
  CHECK((wrong_forward == Verdict::Pass && wrong_backward == Verdict::Fail));
}

TEST_CASE("gradcheck diff compares two files of any formats") {
  const Scratch scratch;
  const auto diff = [&](const std::string& arguments) {
    return run_gradcheck(scratch, "diff " + arguments);
  };
  scratch.write("raw", bytes_of(matrix(6.01)));
  write_npy(scratch.path("a.npy"), matrix());
  write_safetensors(
      scratch.path("ours"),
      {{"a", matrix(6, DType::BF16)}, {"b", matrix(7)}, {"c", Tensor()}, {"d", Tensor()}});
  write_safetensors(scratch.path("theirs"),
                    {{"a", matrix()}, {"b", matrix()}, {"c", matrix()}, {"e", matrix()}});
  write_safetensors(scratch.path("none"), {});
  scratch.write("empty", "");

  CHECK_THAT(diff("raw a.npy").out,
             Mentions("fail    raw (read as f32): 1 of 6") && Mentions("[1, 2]"));
  for (const char* same : {"ours ours", "raw a.npy --rtol 1e-2", "a.npy raw --threshold 0.02",
                           "ours a.npy --tensor a", "ours theirs --tensor a"})
    CHECK(diff(same).status == 0);
  for (const char* different : {"raw a.npy", "a.npy raw --atol 1e-3", "ours theirs --tensor b"})
    CHECK(diff(different).status == 1);
  for (const char* bad :
       {"raw absent", "raw empty", "raw ours", "raw raw --tensor a", "raw raw --rtol -1",
        "raw raw --atol ''", "raw raw --threshold 1 --rtol 1"})
    CHECK(diff(bad).status == 2);
  for (const char* nothing : {"empty empty", "none none"}) CHECK(diff(nothing).status == 3);

  const Outcome all = diff("ours theirs");
  CHECK(all.status == 1);
  CHECK_THAT(all.out,
             Mentions("pass    a (bf16 against f32): 6 elements") && Mentions("fail    b: 1 of 6"));
  CHECK_THAT(all.out,
             Mentions("shape-mismatch c: expected [2, 3], got [0]\nextra d: got f64[0]\n"
                      "missing e: expected f32[2, 3]\n\n5 tensors: 1 pass, 1 fail, 3 findings"));
}

}  // namespace
}  // namespace gradcheck::testing
