//! A scripted Responses API server on loopback, for testing agents without a key.
