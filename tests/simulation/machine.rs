//! Each member's clock and disk, and everyone's random numbers.
//!
//! The functions at the end take the place of libc's in this program, so the code under test needs no seam for them.
//! They pass each call on until `take_over`.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_int, c_long, c_uint, c_void};
use std::sync::atomic::{
    AtomicBool, AtomicI64, AtomicPtr, AtomicU64, AtomicUsize, Ordering::Relaxed,
};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use muster_link::connection::Stream;
use muster_link::simulator::{Connecting, SIMULATOR, Simulator};
use tokio::runtime::{Handle, Id};

/// 2030-01-01.
const START_SECONDS: i64 = 1_893_456_000;
const MAX_MEMBERS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Disk {
    Sound,
    Slow(Duration),
    Full,
    /// It takes the data, and then says that it has not.
    FailingSyncs,
}

#[derive(Clone, Copy)]
pub(crate) struct Machine {
    runtime: Option<Id>,
    pub clock_offset_seconds: i64,
    pub disk: Disk,
}

const NEW: Machine = Machine {
    runtime: None,
    clock_offset_seconds: 0,
    disk: Disk::Sound,
};

static MACHINES: Mutex<[Machine; MAX_MEMBERS]> = Mutex::new([NEW; MAX_MEMBERS]);
/// Whose work it is, where no runtime tells. The last machine is nobody's.
static ACTING: AtomicUsize = AtomicUsize::new(MAX_MEMBERS - 1);
static IS_ACTIVE: AtomicBool = AtomicBool::new(false);
static ELAPSED_NS: AtomicI64 = AtomicI64::new(0);
static SEED: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// Other threads wait on the kernel's timers, and so need its monotonic clock.
    static IS_SIMULATED: Cell<bool> = const { Cell::new(false) };
    static DRAWS: Cell<u64> = const { Cell::new(0) };
}

pub(crate) fn machines() -> MutexGuard<'static, [Machine; MAX_MEMBERS]> {
    MACHINES.lock().unwrap()
}

/// Runs `simulate` on a new thread, which has drawn no real random numbers.
pub(crate) fn take_over(seed: u64, simulate: impl FnOnce() + Send + 'static) {
    SEED.store(seed, Relaxed);
    IS_ACTIVE.store(true, Relaxed);
    assert!(SIMULATOR.set(&Turmoil).is_ok());
    let thread = std::thread::Builder::new()
        .stack_size(64 << 20)
        .spawn(move || {
            IS_SIMULATED.set(true);
            fastrand::seed(seed);
            simulate();
        });
    thread.unwrap().join().unwrap();
}

pub(crate) fn set_elapsed(elapsed: Duration) {
    ELAPSED_NS.store(elapsed.as_nanos() as i64, Relaxed);
}

pub(crate) fn elapsed() -> Duration {
    Duration::from_nanos(ELAPSED_NS.load(Relaxed) as u64)
}

/// A member's first act.
pub(crate) fn boot(member: usize) {
    machines()[member].runtime = Some(Handle::current().id());
}

pub(crate) fn acting_as<T>(member: usize, work: impl FnOnce() -> T) -> T {
    let earlier = ACTING.swap(member, Relaxed);
    let outcome = work();
    ACTING.store(earlier, Relaxed);
    outcome
}

fn current() -> (usize, Machine) {
    let runtime = Handle::try_current().ok().map(|handle| handle.id());
    let machines = machines();
    let running = machines
        .iter()
        .position(|it| runtime.is_some() && it.runtime == runtime);
    let member = running.unwrap_or(ACTING.load(Relaxed));
    (member, machines[member])
}

struct Turmoil;

impl Simulator for Turmoil {
    fn connect(&self, address: &str) -> Connecting {
        let address = address.to_owned();
        Box::pin(async {
            Ok(Box::new(turmoil::net::TcpStream::connect(address).await?) as Box<dyn Stream>)
        })
    }

    /// On a thread, since the HTTP client starts a runtime of its own.
    fn run_blocking(&self, work: &mut (dyn FnMut() + Send)) {
        acting_as(current().0, || {
            std::thread::scope(|scope| _ = scope.spawn(work))
        });
    }

    fn write_time(&self) -> Duration {
        match current().1.disk {
            Disk::Slow(time) => time,
            _ => Duration::from_millis(fastrand::u64(0..4)),
        }
    }
}

fn has_disk(disk: Disk) -> bool {
    IS_ACTIVE.load(Relaxed) && current().1.disk == disk
}

fn fail_with(code: c_int) -> c_int {
    // SAFETY: it is this thread's own errno.
    unsafe { *libc::__errno_location() = code };
    -1
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: libc::clockid_t, time: *mut libc::timespec) -> c_int {
    let start = match clock {
        libc::CLOCK_REALTIME if IS_ACTIVE.load(Relaxed) => {
            START_SECONDS + current().1.clock_offset_seconds
        }
        libc::CLOCK_MONOTONIC if IS_SIMULATED.get() => 1000,
        // SAFETY: the caller's arguments, as they came.
        _ => return unsafe { libc::syscall(libc::SYS_clock_gettime, clock, time) as c_int },
    };
    let now = libc::timespec {
        tv_sec: start + elapsed().as_secs() as i64,
        tv_nsec: elapsed().subsec_nanos().into(),
    };
    // SAFETY: the caller gives room for one.
    unsafe { time.write(now) };
    0
}

/// For hash maps, `select!` and Raft's time-outs. Each thread counts for itself, since some run beside the others.
#[unsafe(no_mangle)]
unsafe extern "C" fn getrandom(buffer: *mut c_void, length: usize, flags: c_uint) -> isize {
    if !IS_ACTIVE.load(Relaxed) || length == 0 {
        // SAFETY: the caller's arguments, as they came.
        return unsafe { libc::syscall(libc::SYS_getrandom, buffer, length, flags) as isize };
    }
    // SAFETY: the caller gives room for `length` bytes.
    unsafe { fill(buffer, length, DRAWS.replace(DRAWS.get() + 1)) };
    length as isize
}

/// For keys and signatures, which ring draws by this way. Their lengths vary, and with them how often a stream is read.
#[unsafe(no_mangle)]
unsafe extern "C" fn syscall(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> c_long {
    static KEY_DRAWS: AtomicU64 = AtomicU64::new(1 << 31);
    // No lock, since locks wait through this function.
    static OF_LIBC: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    if number == libc::SYS_getrandom && IS_ACTIVE.load(Relaxed) && b > 0 {
        // SAFETY: this call's arguments are a buffer and its length.
        unsafe { fill(a as *mut c_void, b, KEY_DRAWS.fetch_add(1, Relaxed)) };
        return b as c_long;
    }
    // SAFETY: libc has this function, and it hands six registers to the kernel whatever they hold.
    unsafe {
        if OF_LIBC.load(Relaxed).is_null() {
            OF_LIBC.store(libc::dlsym(libc::RTLD_NEXT, c"syscall".as_ptr()), Relaxed);
        }
        let of_libc: unsafe extern "C" fn(c_long, ...) -> c_long =
            std::mem::transmute(OF_LIBC.load(Relaxed));
        of_libc(number, a, b, c, d, e, f)
    }
}

/// `buffer` must have room for `length` bytes.
unsafe fn fill(buffer: *mut c_void, length: usize, draw: u64) {
    // SAFETY: as the caller promises.
    let bytes = unsafe { std::slice::from_raw_parts_mut(buffer.cast(), length) };
    fastrand::Rng::with_seed(SEED.load(Relaxed) << 32 | draw).fill(bytes);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pwrite64(
    file: c_int,
    bytes: *const c_void,
    length: usize,
    offset: i64,
) -> isize {
    if has_disk(Disk::Full) {
        return fail_with(libc::ENOSPC) as isize;
    }
    // SAFETY: the caller's arguments, as they came.
    unsafe { libc::syscall(libc::SYS_pwrite64, file, bytes, length, offset) as isize }
}

/// No file of this program has to outlive the machine, so nothing is really synced.
#[unsafe(no_mangle)]
extern "C" fn fdatasync(_: c_int) -> c_int {
    if has_disk(Disk::FailingSyncs) {
        fail_with(libc::EIO)
    } else {
        0
    }
}

#[unsafe(no_mangle)]
extern "C" fn fsync(file: c_int) -> c_int {
    fdatasync(file)
}
