//! Keeps a process that lasts from holding on to memory that it has freed.

/// musl's own allocator is slow under threads. A busy server has a hundred of them, so one that
/// gives each a heap, as mimalloc does, takes several times the memory.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// The threads share four heaps and cache only small blocks. Free pages go back within a second,
/// also while the process is idle.
#[cfg(target_env = "musl")]
#[expect(unsafe_code, reason = "jemalloc finds its options by this name")]
// SAFETY: jemalloc declares a weak `const char *` of this name, and the text ends with a NUL.
#[unsafe(export_name = "_rjem_malloc_conf")]
static JEMALLOC_OPTIONS: &u8 =
    &b"narenas:4,tcache_max:1024,dirty_decay_ms:1000,background_thread:true\0"[0];

/// Left to itself, glibc keeps freed blocks of up to 32 MB in each thread's heap, so that a server
/// grows with every long output that it has passed on. Call it before any thread is started.
pub fn give_back_large_blocks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "no safe crate sets these")]
    // SAFETY: both take numbers alone, and no other thread runs yet.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 2 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
    }
}

/// By itself glibc gives back only the end of a heap, and not the free pages inside it.
pub fn give_back_free_pages() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "no safe crate calls it")]
    // SAFETY: it takes a number alone, and locks each heap.
    unsafe {
        libc::malloc_trim(0);
    }
}
