//! Lists in messages, which have a bound. This is for our own crates, and is no part of the API.

use std::fmt::{Debug, Display};

/// The first `limit` of `items`, each after `separator`, and then how many more there are.
pub fn bounded(items: impl IntoIterator<Item: Display>, limit: usize, separator: &str) -> String {
    let mut items = items.into_iter();
    let listed = items.by_ref().take(limit).map(|item| format!("{separator}{item}"));
    let mut text: String = listed.collect();
    let others = items.count();
    if others > 0 {
        text += &format!("{separator}and {others} more");
    }
    text
}

/// The same for `paths`. An agent may have chosen them, so each is quoted and escaped.
pub fn quoted(paths: impl IntoIterator<Item: Debug>, limit: usize, separator: &str) -> String {
    bounded(paths.into_iter().map(|path| format!("{path:?}")), limit, separator)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_past_the_limit_is_counted() {
        assert_eq!(bounded(0..0, 2, "\n"), "");
        assert_eq!(bounded(0..2, 2, "\n"), "\n0\n1");
        assert_eq!(bounded(0..5, 2, "\n  "), "\n  0\n  1\n  and 3 more");
    }

    #[test]
    fn a_path_cannot_begin_a_line_of_its_own() {
        assert_eq!(quoted(["a\nb"], 2, "\n"), "\n\"a\\nb\"");
    }
}
