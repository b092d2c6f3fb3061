//! What a request can ask for beyond one unattended turn.

mod approvals;
mod conversations;
mod events;
mod schemas;
mod shaping;
mod terminal;
