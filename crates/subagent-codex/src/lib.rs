//! Delegate a task to OpenAI Codex and get back one trustworthy answer.
