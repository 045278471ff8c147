// A program that does nothing, for linking statically.
int main() {}
