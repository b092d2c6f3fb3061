//! Code generation, upgrades, the test matrix and benchmarks.
fn main() {}
