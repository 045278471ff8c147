// Call stacks: captured as addresses, and spooled once each as offsets into their modules.
#pragma once

#include <array>
#include <set>
#include <unordered_map>

#include "common/arguments.h"
#include "recorder/fingerprint.h"
#include "recorder/spool.h"

namespace hazard {

struct Stack {
    static constexpr std::size_t kMaxDepth = 48;

    std::array<Word, kMaxDepth> frames; // Return addresses, innermost first, without our own.
    std::size_t depth = 0;

    static Stack capture();
};

// Appends each frame as an offset and its module's path.
void describe_frames(const Stack& stack, Fields& fields);

// The program's path, with the home directory as "~".
std::string executable_path();

class StackTable {
  public:
    explicit StackTable(Spool& spool) : spool_(spool) {}

    StackId intern(const Stack& stack);
    void forget();

    // Spools the paths of the loaded modules that it has not yet, for their imports to be checked.
    void list_new_modules();

  private:
    Spool& spool_;
    std::unordered_map<Fingerprint, StackId, Fingerprint::Hash> known_;
    std::set<std::string> listed_modules_;
    StackId last_id_ = 0;
};

} // namespace hazard
