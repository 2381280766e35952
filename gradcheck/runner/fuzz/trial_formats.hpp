// A trial as bytes for a worker, and as a replay file. Private.
#pragma once

#include <gradcheck/runner/fuzz/trial.hpp>

namespace gradcheck::detail {

inline constexpr std::string_view kReplaySuffix = ".safetensors";

std::string encode(const Trial& trial);
Trial decode_trial(std::string_view bytes);

/// The trial must have its inputs. docs/reference/files.md describes the file.
void write_replay(const std::string& path, const Trial& trial, const Registry& registry);
/// Throws if a built-in would run in place of the op or a property that a file was saved for.
void require_own_names(const Trial& trial, const Registry& registry);
/// Throws an Error that names the file and the damage.
Trial read_replay(const std::string& path);
/// For an op that the command can find.
std::string replay_command(const std::string& path, const Op& op);

}  // namespace gradcheck::detail
