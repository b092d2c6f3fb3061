//! The `clients` tier: `subagent acp` on real agents, by our clients and by ones that know nothing of us.

mod editor;
mod extensions;
mod languages;
mod rig;
mod sessions;
