//! The faulty disk itself, under a few lines of Python in place of a node.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::PathBuf,
};

use crate::harness::{Cli, Cluster};

const PAGE: usize = 4096;
const SEEDS: u64 = 40;
const PRELUDE: &str = "
import errno, os, resource
PAGE = 4096
def create(name, content=b'', synced=False):
    file = os.open(name, os.O_RDWR | os.O_CREAT)
    assert os.write(file, content) == len(content)
    if synced: os.fdatasync(file)
    return file
def sync_names(directory='.'): os.fsync(os.open(directory, os.O_RDONLY))
def free_pages(): return os.statvfs('.').f_bavail
def refused(call, *arguments):
    try: call(*arguments)
    except OSError as error: return error.errno == errno.ENOSPC
";

fn disk() -> Cluster {
    let cluster = Cluster::plan(1).with_faulty_disks();
    fs::create_dir(cluster.data_dir(1)).unwrap();
    cluster
}

async fn run(disk: &Cluster, lines: &[&str]) {
    let program = format!("{PRELUDE}{}", lines.join("\n"));
    let python = Cli::new("python3").args(["-I", "-S", "-c", &program]).current_dir(disk.data_dir(1));
    disk.on_disk_of(1, python).run().await.success();
}

async fn run_on_empty_folder(disk: &Cluster, lines: &[&str]) {
    disk.data_files(1).into_iter().for_each(|path| fs::remove_file(path).unwrap());
    run(disk, lines).await;
}

fn read(disk: &Cluster, name: &str) -> Vec<u8> {
    fs::read(disk.data_dir(1).join(name)).unwrap()
}

/// Such as `a=old b=new`.
fn listing(disk: &Cluster) -> String {
    let entry = |path: PathBuf| {
        format!("{}={}", path.strip_prefix(disk.data_dir(1)).unwrap().display(), fs::read_to_string(&path).unwrap())
    };
    Vec::from_iter(disk.data_files(1).into_iter().map(entry)).join(" ")
}

/// Every state in which a torn power cut leaves what these lines wrote.
async fn outcomes(lines: &[&str]) -> BTreeSet<String> {
    let (disk, mut outcomes) = (disk(), BTreeSet::new());
    for seed in 0..SEEDS {
        run_on_empty_folder(&disk, lines).await;
        disk.tear_unsynced_writes(1, seed);
        outcomes.insert(listing(&disk));
    }
    outcomes
}

#[tokio::test]
async fn a_limited_disk_cuts_a_write_short_then_refuses_and_statvfs_agrees() {
    let disk = disk();
    disk.limit_disk(1, 10 * PAGE as u64);
    let lines = [
        "assert (os.statvfs('.').f_blocks, free_pages()) == (10, 10)",
        "os.posix_fallocate(create('ballast'), 0, 4 * PAGE)",
        "file = create('file', b'x')",
        "assert free_pages() == 5",
        "assert os.writev(file, [bytes(4 * PAGE), bytes(4 * PAGE)]) == 6 * PAGE - 1",
        "assert free_pages() == 0",
        "assert refused(os.write, file, b'x') and refused(os.pwrite, file, b'x', 6 * PAGE)",
        "assert refused(os.ftruncate, file, 7 * PAGE) and refused(os.posix_fallocate, file, 0, 7 * PAGE)",
        "assert os.pwrite(file, b'y', 0) == 1",
        "os.ftruncate(file, 3 * PAGE)",
        "assert free_pages() == 3",
    ];
    run(&disk, &lines).await;
    assert_eq!([disk.disk_free(1), disk.bytes_written(1)], [3 * PAGE as u64, 6 * PAGE as u64 + 1]);
    assert_eq!(disk.writes_refused(1), 4);
}

#[tokio::test]
async fn a_file_takes_its_room_once_and_until_its_last_name_and_descriptor_are_gone() {
    let disk = disk();
    disk.limit_disk(1, 10 * PAGE as u64);
    run(&disk, &["create('a', bytes(4 * PAGE))", "os.link('a', 'b')", "assert free_pages() == 6"]).await;
    assert_eq!(disk.disk_free(1), 6 * PAGE as u64);
    let lines = [
        "file = os.open('a', os.O_RDONLY)",
        "os.unlink('a')",
        "os.close(create('c', b'x'))",
        "os.rename('c', 'b')",
        "assert free_pages() == 5",
        "os.close(file)",
        "assert free_pages() == 9",
    ];
    run(&disk, &lines).await;
}

#[tokio::test]
async fn another_program_takes_what_is_free_or_also_what_is_freed_and_gives_it_back() {
    let disk = disk();
    disk.limit_disk(1, 10 * PAGE as u64);
    run(&disk, &["create('a', bytes(2 * PAGE))", "create('b', bytes(PAGE))"]).await;

    disk.fill_disk(1);
    assert_eq!(disk.disk_free(1), 0);
    run(&disk, &["assert refused(create, 'c', b'x')", "os.unlink('a')", "assert free_pages() == 2"]).await;
    disk.keep_disk_full(1);
    run(&disk, &["os.unlink('b')", "assert free_pages() == 0 and refused(create, 'c', b'x')"]).await;
    disk.unfill_disk(1);
    run(&disk, &["assert free_pages() == 10", "create('c', b'x')"]).await;
}

#[tokio::test]
async fn a_process_starts_with_its_cap_on_descriptors() {
    let disk = disk();
    disk.cap_descriptors(1, 64);
    run(&disk, &["assert resource.getrlimit(resource.RLIMIT_NOFILE) == (64, 64)"]).await;
}

#[tokio::test]
async fn an_fsync_covers_what_came_before_it_and_no_bytes_that_replace_those() {
    let disk = disk();
    let lines = [
        "os.write(create('appended', b'synced', True), b' and not')",
        "file = create('rewritten', b'synced', True)",
        "os.ftruncate(file, 2)",
        "os.pwrite(file, b'not synced', 2)",
        "os.link('appended', 'linked')",
    ];
    run(&disk, &lines).await;
    assert_eq!(disk.drop_unsynced_writes(1, |_| 0), 18);
    assert_eq!(listing(&disk), "appended=synced linked=synced rewritten=sy");
    assert_eq!(disk.drop_unsynced_writes(1, |_| 0), 0);
}

#[tokio::test]
async fn unsynced_pages_are_cut_zeroed_or_reordered_as_the_seed_says_and_synced_bytes_never() {
    let lines = ["os.write(create('file', b's' * 100, True), b'u' * (3 * PAGE - 100))", "sync_names()"];
    let disk = disk();
    run(&disk, &lines).await;
    disk.zero_unsynced_pages(1, |page| page == 0);
    assert_eq!(read(&disk, "file"), [vec![b's'; 100], vec![0; PAGE - 100], vec![b'u'; 2 * PAGE]].concat());

    let mut by_seed = BTreeMap::new();
    for seed in (0..SEEDS).chain(0..5) {
        run_on_empty_folder(&disk, &lines).await;
        disk.tear_unsynced_writes(1, seed);
        let torn = read(&disk, "file");
        assert_eq!(torn[..100], [b's'; 100]);
        assert!(*by_seed.entry(seed).or_insert_with(|| torn.clone()) == torn, "seed {seed} tore it in two ways");
    }
    let happens = |is_so: fn(&[u8]) -> bool| by_seed.values().any(|torn| is_so(&torn[100..]));
    assert!(happens(|end| end.len() < 2 * PAGE), "it is never cut");
    assert!(happens(|end| end.len() > 2 * PAGE && end.iter().all(|&byte| byte == 0)), "it is never zeroed");
    assert!(happens(|end| end.starts_with(&[0; 64]) && end.ends_with(&[b'u'; 64])), "it is never reordered");
    assert!(happens(|end| end.iter().any(|byte| ![0, b'u'].contains(byte))), "it never has noise");
}

#[tokio::test]
async fn a_directory_loses_its_latest_changes_unless_it_was_synced() {
    let lines = [
        "create('a', b'old', True)",
        "create('z', b'doomed', True)",
        "sync_names()",
        "create('draft', b'new', True)",
        "os.rename('draft', 'a')",
        "os.unlink('z')",
    ];
    let states = ["a=old z=doomed", "a=old draft=new z=doomed", "a=new z=doomed", "a=new"];
    assert_eq!(outcomes(&lines).await, states.map(String::from).into());
    assert_eq!(outcomes(&[&lines[..], &["sync_names()"]].concat()).await, ["a=new".into()].into());
}

#[tokio::test]
async fn a_file_that_moves_by_a_link_is_lost_unless_its_new_directory_is_synced_first() {
    let start = ["os.makedirs('to', exist_ok=True)", "create('a', b'x', True)", "sync_names()", "os.link('a', 'to/a')"];
    assert!(outcomes(&[&start[..], &["os.unlink('a')"]].concat()).await.contains(""));
    let safe = outcomes(&[&start[..], &["sync_names('to')", "os.unlink('a')"]].concat()).await;
    assert_eq!(safe, ["a=x to/a=x", "to/a=x"].map(String::from).into());
}

#[tokio::test]
async fn a_small_overwrite_goes_back_as_far_as_the_last_fsync() {
    let lines = [
        "file = create('hint', b'0')",
        "sync_names()",
        "os.pwrite(file, b'1', 0)",
        "os.fsync(file)",
        "os.pwrite(file, b'2', 0)",
        "os.pwrite(file, b'3', 0)",
    ];
    assert_eq!(outcomes(&lines).await, ["hint=1", "hint=2", "hint=3"].map(String::from).into());
}
