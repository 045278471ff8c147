// Looks a symbol up in one loaded module.
//
// dlsym would take the loader's main lock, whose holder may be waiting for the recorder, and would
// not see an interpreter that was opened with RTLD_LOCAL.
#pragma once

#include <link.h>

#include "common/arguments.h"

namespace hazard::python {

class ExportedSymbols {
  public:
    explicit ExportedSymbols(const dl_phdr_info& module);

    // 0 unless the module itself defines it.
    Word find(const char* name) const;

  private:
    Word find_by_gnu_hash(const char* name) const;
    Word address_if_named(std::uint32_t index, const char* name) const;

    Word base_;
    const ElfW(Sym) * symbols_ = nullptr;
    const char* names_ = nullptr;
    const std::uint32_t* gnu_hash_ = nullptr;
    const std::uint32_t* old_hash_ = nullptr;
};

} // namespace hazard::python
