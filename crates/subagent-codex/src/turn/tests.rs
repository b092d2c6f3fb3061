pub(crate) fn seeded() -> proptest::test_runner::Config {
    Default::default()
}
