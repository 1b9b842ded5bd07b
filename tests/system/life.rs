//! Tests that `exec` judges a program over its whole life, however it gets, shares, moves and loses
//! memory and registers. Each case is a function in one of the programs `tests/guest/life_*.c`.

use linger_support::{Answer, PASSWORD, Site, compile};

/// A program, and the names of some of its cases.
type Cases<'a> = (&'a str, &'a str);

/// One `exec` step.
struct Step<'a> {
    program: &'a str,
    case: &'a str,
    mode: &'a str,
}

/// Runs every case in one guest, first wiping and then leaking. Asserts that each wiping one
/// passes, and that each leaking one fails for a copy of its own.
#[track_caller]
fn assert_judged_rightly(site: &Site, guest: &str, all: &[Cases]) -> Answer {
    let mut steps = Vec::new();
    for mode in ["wipe", "leak"] {
        for &(program, cases) in all {
            let step = |case| Step {
                program,
                case,
                mode,
            };
            steps.extend(cases.split_whitespace().map(step));
        }
    }
    all.iter()
        .for_each(|(program, _)| compile(program, &site.path(program)));
    let mut scenario = format!("secrets.pw = '{PASSWORD}'\n[guest]\n{guest}\n");
    for (
        index,
        Step {
            program,
            case,
            mode,
        },
    ) in steps.iter().enumerate()
    {
        scenario += &format!(
            "[[steps]]\nexec = ['./{program}', '{case}', '{mode}']\nstdin = '{{{{pw}}}}{{{{pw}}}}'\n\
             prefix = 'step{index}-'\ntimeout = '10s'\n"
        );
    }
    site.write("scenario.toml", scenario);
    let answer = site.linger(&["check", "scenario.toml"]).expect(1);

    let mut misjudged = Vec::new();
    for (index, Step { case, mode, .. }) in steps.iter().enumerate() {
        let of_step = format!("checks.snapshot LIKE 'step{index}-%'");
        let verdicts: Vec<String> =
            site.column(&format!("SELECT verdict FROM checks WHERE {of_step}"));
        let own_rows: i64 = site.value(&format!(
            "SELECT count(*) FROM checks JOIN check_rows USING (seq) JOIN residue ON id = residue_id
             WHERE {of_step} AND secret_bytes = 16 AND written_ns > coalesce(
                 (SELECT guest_ns FROM snapshots WHERE name = 'step{}-after'), 0)",
            index as i64 - 1
        ));
        let own_releases: i64 = site.value(&format!(
            "SELECT count(*) FROM checks JOIN check_releases USING (seq) WHERE {of_step}"
        ));
        let is_right = match *mode {
            "wipe" => !verdicts.is_empty() && verdicts.iter().all(|it| it == "pass"),
            _ => own_rows + own_releases > 0,
        };
        misjudged.extend((!is_right).then(|| format!("step{index} {case} {mode}: {verdicts:?}")));
    }
    assert!(misjudged.is_empty(), "{misjudged:#?}\n{}", answer.stderr);
    answer
}

fn exec(site: &Site, options: &[&str], command: [&str; 3]) -> Answer {
    let program = site.path(command[0]);
    compile(command[0], &program);
    let secret = format!("pw={PASSWORD}");
    let start = ["exec", "--secret", &secret, "--stdin", "{{pw}}"];
    let end = ["--", program.to_str().unwrap(), command[1], command[2]];
    site.linger(&[&start, options, &end].concat())
}

const SWAP: &str = "swap_mib = 64";

#[test]
fn every_process_and_thread_is_examined_at_its_end() {
    let cases = "inherit share_with_child unmap_in_child thread_exit execve_as_agent outlive_parent
        outlive_with_shared_page many_children";
    assert_judged_rightly(&Site::new(), "", &[("life_processes", cases)]);
}

#[test]
fn memory_is_the_programs_whatever_the_page_tables_hold_and_whoever_copied_it() {
    let memory = "dont_need_shared private_copy_of_file mapped_disk_file";
    let moves = "collapse swapped_out_and_unmapped swapped_out_and_in";
    let site = Site::new();
    assert_judged_rightly(
        &site,
        SWAP,
        &[("life_memory", memory), ("life_moves", moves)],
    );
    assert_eq!(site.losses(), ["release that had pages in swap"]);
}

#[test]
#[ignore = "it runs each of many programs twice"]
fn each_way_to_get_and_lose_a_process_is_judged_rightly() {
    let cases =
        "vfork_child clone_vm sleeping_thread main_thread_exits_first execve_from_thread killed
        core_dump double_fork outlive_timeout pid_namespace pid_reuse written_by_parent";
    assert_judged_rightly(&Site::in_both_modes(), "", &[("life_processes", cases)]);
}

#[test]
#[ignore = "it runs each of many programs twice"]
fn each_way_to_get_and_lose_memory_is_judged_rightly() {
    let cases = "unmap map_over mremap_move mremap_shrink shrink_break dont_need lazy_free remove_shared
        dont_dump dont_fork wipe_on_fork no_access locked untouched_memfd untouched_posix_shm_in_child
        untouched_system_v_shm secret_memory unmapped_memfd spliced_to_pipe userfault_copy
        io_uring_buffer pinned_at_fork io_uring_entries signal_stack";
    assert_judged_rightly(&Site::new(), "", &[("life_memory", cases)]);
}

#[test]
#[ignore = "it runs each of many programs twice"]
fn each_way_in_which_the_kernel_moves_a_page_is_judged_rightly() {
    let cases =
        "copy_on_write transparent_huge_page hugetlb collapse_and_reuse collapse_in_background
        migrate same_page_merging swapped_out_in_child back_from_swap_cache swapped_shared_memory";
    assert_judged_rightly(&Site::in_both_modes(), SWAP, &[("life_moves", cases)]);
}

#[test]
#[ignore = "it forks 4,000 times"]
fn thousands_of_children_may_come_and_go() {
    assert_judged_rightly(
        &Site::new(),
        "",
        &[("life_processes", "thousands_of_children")],
    );
}

#[test]
fn children_that_leave_only_a_hash_do_not_use_up_the_limit() {
    let site = Site::new();
    let command = ["life_processes", "many_children_with_hash", "leak"];
    exec(&site, &[], command).expect(1);
    let leaks = "SELECT DISTINCT snapshot FROM residue WHERE in_program AND recoverable";
    assert_eq!(site.column::<String>(leaks), ["child-exit#201"]);
    let loss = "process whose unrecoverable taint was not recorded";
    assert_eq!(site.losses(), [loss]);
}

#[test]
fn a_child_is_searched_for_a_copy_that_spans_two_of_its_pages() {
    let (site, case) = (Site::new(), "untainted_across_pages");
    exec(&site, &[], ["life_processes", case, "leak"]).expect(1);
    let pieces: Vec<Vec<u8>> = site.column(
        "SELECT content FROM residue WHERE snapshot = 'child-exit' AND in_program AND NOT tracked ORDER BY vaddr",
    );
    assert_eq!(
        pieces,
        [&PASSWORD.as_bytes()[..7], &PASSWORD.as_bytes()[7..]]
    );
    exec(&site, &[], ["life_processes", case, "wipe"]).expect(0);

    // The clean child has no snapshot, but `diff` compares it. The untainted copy leaves no verdict.
    let runs: Vec<String> = site.column("SELECT name FROM runs ORDER BY seq");
    for (from, to, bytes) in [(0, 1, "16 -> 0"), (1, 0, "0 -> 16")] {
        site.linger(&["diff", &runs[from], &runs[to]])
            .expect(3)
            .says(&format!("pw at child-exit: readable bytes {bytes}"));
    }
}

#[test]
fn a_daemon_is_waited_for_and_is_examined_if_it_outlives_the_timeout() {
    let site = Site::new();
    let answer = exec(
        &site,
        &["--expect", "done"],
        ["life_processes", "double_fork", "wipe"],
    );
    answer.expect(0).says("the daemon is done");
    assert!(site.losses().is_empty());
    exec(
        &site,
        &["--timeout", "1s"],
        ["life_processes", "outlive_timeout", "wipe"],
    )
    .expect(0)
    .says("1 descendant of the program still ran when the time was up");
}

#[test]
fn a_copy_on_write_is_blamed_on_the_code_that_wrote_and_freed_the_original() {
    let site = Site::new();
    exec(&site, &[], ["life_moves", "copy_on_write", "leak"]).expect(1);
    let of_copy =
        "FROM residue WHERE snapshot = 'exit' AND in_program AND owner = 'process' AND readable";
    for column in ["stack", "freed_by"] {
        let frames: String = site.value(&format!("SELECT {column} {of_copy}"));
        assert!(frames.contains("load_and_free"), "{column}: {frames}");
    }
}

#[test]
fn a_value_may_be_watched_although_a_secret_on_the_disk_spells_it() {
    const KEY: &str = "9f3c71e8a54d02b6c7198e5af46b3d20";
    let site = Site::new();
    let play = |file: &str| {
        let scenario = format!(
            "secrets = {{ pw = '{PASSWORD}', text = '{KEY}' }}
             [[steps]]
             exec = ['sh', '-c', 'read -r line </root/key; echo ${{#line}}']
             file = {{ '/root/key' = '{file}' }}
             watch.key = '{KEY}'"
        );
        site.play(&scenario, &[])
    };
    play("{{pw}} {{text}}").expect(0);
    assert!(site.bytes("secret = 'key' AND in_program") >= 32);
    play(&format!("{{{{pw}}}} {{{{text}}}} {KEY}"))
        .expect(3)
        .says("before the first step");
}
