//! The bounded record of what a fixture has seen.

use std::collections::VecDeque;

use crate::Request;

const MAX_REQUESTS: usize = 256;
const MAX_PROBLEMS: usize = 16;
/// Bounds one request body, and all the recorded ones together.
pub(crate) const MAX_BYTES: usize = 64 << 20;

#[derive(Debug, Default)]
pub(crate) struct Log {
    pub(crate) received: usize,
    pub(crate) problems: Vec<String>,
    /// Each with the size of its body.
    recent: VecDeque<(Request, usize)>,
    bytes: usize,
}

impl Log {
    pub(crate) fn record(&mut self, request: Request, size: usize) {
        self.received += 1;
        self.bytes += size;
        self.recent.push_back((request, size));
        while (self.recent.len() > MAX_REQUESTS || self.bytes > MAX_BYTES)
            && let Some((_, size)) = self.recent.pop_front()
        {
            self.bytes -= size;
        }
    }

    pub(crate) fn report(&mut self, problem: &str) {
        tracing::warn!(problem, "the fixture's script was not followed");
        if self.problems.len() < MAX_PROBLEMS {
            self.problems.push(problem.to_owned());
        }
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.recent.iter().map(|(request, _)| request.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::request::Api;

    fn log_of(count: usize, size: usize) -> Log {
        let mut log = Log::default();
        for number in 0..count {
            let body = format!(r#"{{"model":"{number}"}}"#);
            let request =
                Request::parse(Api::Responses, None, &Default::default(), body.as_bytes());
            log.record(request.unwrap(), size);
            log.report("surplus");
        }
        log
    }

    #[test]
    fn keeps_the_latest_requests_and_counts_all() {
        let log = log_of(300, 1);
        assert_eq!((log.received, log.requests().len(), log.problems.len()), (300, 256, 16));
        assert_eq!(log.requests()[0].model(), "44");
    }

    #[test]
    fn keeps_fewer_large_requests() {
        let requests = log_of(5, MAX_BYTES / 2).requests();
        assert_eq!(requests.iter().map(Request::model).collect::<Vec<_>>(), ["3", "4"]);
    }
}
