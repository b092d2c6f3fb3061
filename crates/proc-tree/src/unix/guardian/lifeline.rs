//! The socket between the host and its guardians. They report on it; the host only hangs up.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};

use rustix::net::{
    AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, Shutdown, SocketFlags,
    SocketType, sendmsg, shutdown, socketpair,
};
use tokio::net::UnixDatagram;

/// A `SEQPACKET` socket: read like a datagram socket, but it has an end.
#[derive(Debug)]
pub(super) struct Lifeline(UnixDatagram);

impl Lifeline {
    /// Returns the host's end, and the guardians' end with `leader_stdin` waiting on it.
    pub(super) fn new(leader_stdin: OwnedFd) -> io::Result<(Self, OwnedFd)> {
        let (host, guardian) =
            socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        let descriptors = [leader_stdin.as_fd()];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        sendmsg(&host, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL)?;
        rustix::io::ioctl_fionbio(&host, true)?;
        Ok((Self(UnixDatagram::from_std(host.into())?), guardian))
    }

    /// The next report's kind and value, or `None` once both guardians are gone. Cancel-safe.
    pub(super) async fn receive(&self) -> io::Result<Option<(i32, i32)>> {
        let mut words = [[0; 4]; 2];
        loop {
            match self.0.recv(words.as_flattened_mut()).await {
                Ok(0) => return Ok(None),
                Ok(_) => return Ok(Some(words.map(i32::from_ne_bytes).into())),
                // A guardian that left our packet unread causes this once, ahead of its report.
                Err(error) if error.kind() == io::ErrorKind::ConnectionReset => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Has the tree killed. Unlike closing, this works while a fork of the host holds a copy of
    /// the socket, and lets reports still arrive.
    pub(super) fn hang_up(&self) {
        // It cannot fail on a socket pair.
        let _ = shutdown(&self.0, Shutdown::Write);
    }
}
