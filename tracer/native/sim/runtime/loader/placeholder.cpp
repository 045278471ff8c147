// Built once for each library that a stand-in replaces, with that library's SONAME and versions.
// Preloaded, it answers the program's DT_NEEDED. The functions are all in the stand-in.
