//! Windows: containment by a Job Object.

#![allow(unsafe_code, reason = "the standard library has no Job Objects")]

use std::fs::File;
use std::io::{self, Write};
use std::os::windows::io::{AsHandle, AsRawHandle, FromRawHandle, OwnedHandle};
use std::process::ExitStatus;
use std::ptr;
use std::time::Duration;

use tokio::process::Child;
use windows_sys::Win32::Foundation::{FALSE, HANDLE, INVALID_HANDLE_VALUE};
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, TH32CS_SNAPTHREAD, THREADENTRY32, Thread32First, Thread32Next,
};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectBasicAccountingInformation, JobObjectExtendedLimitInformation,
    QueryInformationJobObject, SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{
    CREATE_NEW_PROCESS_GROUP, CREATE_SUSPENDED, OpenThread, ResumeThread, THREAD_SUSPEND_RESUME,
};
use windows_sys::core::BOOL;

use crate::Containment;
use crate::command::{Launch, Streams};

/// Windows does not promise to deliver a job's notifications, so its process count is polled.
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const KILLED_EXIT_CODE: u32 = 1;

/// Dropping it closes the job, which kills the tree.
#[derive(Debug)]
pub(crate) struct Tree {
    job: Job,
    leader: Child,
    id: u32,
}

pub(crate) async fn spawn(launch: &Launch, _: Option<Containment>) -> io::Result<(Tree, Streams)> {
    let job = Job::new()?;
    let program = crate::shims::find(launch).unwrap_or_else(|| launch.program.clone().into());
    // Suspended, it can start nothing before it is in the job. Its own group spares it Ctrl-C.
    let mut leader = launch
        .command(program)
        .args(&launch.args)
        .creation_flags(CREATE_SUSPENDED | CREATE_NEW_PROCESS_GROUP)
        .kill_on_drop(true)
        .spawn()?;
    let (id, process) = leader.id().zip(leader.raw_handle()).ok_or(io::ErrorKind::NotFound)?;
    // SAFETY: `job` and `leader` keep both handles open.
    check(unsafe { AssignProcessToJobObject(job.0.as_raw_handle(), process) })?;
    resume(id)?;
    let streams = Streams::take(&mut leader)?;
    Ok((Tree { job, leader, id }, streams))
}

impl Tree {
    pub(crate) fn containment(&self) -> Containment {
        Containment::JobObject
    }

    pub(crate) fn id(&self) -> u32 {
        self.id
    }

    pub(crate) async fn wait_leader(&mut self) -> io::Result<ExitStatus> {
        self.leader.wait().await
    }

    pub(crate) async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.leader.wait().await?;
        while self.job.active_processes()? > 0 {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(status)
    }

    /// Windows has no request to end that reaches every kind of process.
    pub(crate) fn terminate(&self) {}

    pub(crate) async fn end_wrapped(&self, _: &str, _: std::time::Duration) {}

    pub(crate) fn kill(&self) {
        // SAFETY: the handle is open. A failure shows later, as a job that does not empty.
        unsafe { TerminateJobObject(self.job.0.as_raw_handle(), KILLED_EXIT_CODE) };
    }
}

#[derive(Debug)]
struct Job(OwnedHandle);

impl Job {
    fn new() -> io::Result<Self> {
        // SAFETY: both arguments are optional, and the new handle has no other owner.
        let job = unsafe { own(CreateJobObjectW(ptr::null(), ptr::null())) }?;
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
        // SAFETY: `limits` has the type that the class names, and is passed with its size.
        check(unsafe {
            SetInformationJobObject(
                job.as_raw_handle(),
                JobObjectExtendedLimitInformation,
                (&raw const limits).cast(),
                size_of_val(&limits) as u32,
            )
        })?;
        Ok(Self(job))
    }

    fn active_processes(&self) -> io::Result<u32> {
        let mut accounts = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        // SAFETY: `accounts` has the type that the class names, and is passed with its size.
        check(unsafe {
            QueryInformationJobObject(
                self.0.as_raw_handle(),
                JobObjectBasicAccountingInformation,
                (&raw mut accounts).cast(),
                size_of_val(&accounts) as u32,
                ptr::null_mut(),
            )
        })?;
        Ok(accounts.ActiveProcesses)
    }
}

/// The standard library does not hand out a child's first thread, so it is looked up.
fn resume(process_id: u32) -> io::Result<()> {
    // SAFETY: no pointers, and the new handle has no other owner.
    let threads = unsafe { own(CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0)) }?;
    let mut entry =
        THREADENTRY32 { dwSize: size_of::<THREADENTRY32>() as u32, ..Default::default() };
    // SAFETY: the snapshot is open, and `entry` states its own size.
    check(unsafe { Thread32First(threads.as_raw_handle(), &raw mut entry) })?;
    while entry.th32OwnerProcessID != process_id {
        // SAFETY: as above. It fails after the last thread.
        check(unsafe { Thread32Next(threads.as_raw_handle(), &raw mut entry) })?;
    }
    // SAFETY: no pointers, and the new handle has no other owner.
    let thread = unsafe { own(OpenThread(THREAD_SUSPEND_RESUME, FALSE, entry.th32ThreadID)) }?;
    // SAFETY: the handle is open.
    match unsafe { ResumeThread(thread.as_raw_handle()) } {
        u32::MAX => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// # Safety
///
/// `handle` is the result of the latest system call: a failure, or a handle that nobody owns.
unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: it is open, and the caller gives it up.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

fn check(succeeded: BOOL) -> io::Result<()> {
    if succeeded == FALSE { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// The host's stderr without the standard library's lock, so that a blocked write holds up nobody
/// else.
pub(crate) struct HostStderr;

impl Write for HostStderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        File::from(io::stderr().as_handle().try_clone_to_owned()?).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
