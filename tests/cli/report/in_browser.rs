//! The page as Chromium shows it, and as a mouse, a keyboard and a printer find it.

use std::path::Path;
use std::process::Command;

use linger_support::need_host_packages;
use serde_json::Value;

use super::browser::Browser;
use super::runs::*;
use crate::support::*;

const HOSTILE_NAME: &str = "<script>document.title='ran'</script>\"><img src=x>";
const MANY: &str = "[data-label*=gkm_]";

fn ids(range: std::ops::RangeInclusive<i64>) -> Vec<i64> {
    range.collect()
}

#[test]
fn each_link_leads_to_all_its_rows_and_back_restores_the_filter() {
    let mut browser = Browser::start();
    browser.open(&page(&with_checks(NONE_AFTER, &busy(5)), &[]), "");
    assert_eq!(browser.rows(), ids(1..=8));

    // The filter hides the rows that the links lead to.
    browser.choose("holder", "kernel");
    let filtered: Value = browser.get("probe.controls()");
    for (link, rows) in [
        (format!(".bar{MANY}"), ids(4..=8)),
        (".bar[data-label*=n_tty_read]".into(), ids(2..=3)),
        (format!(".node{MANY}"), ids(4..=8)),
        (".cell[title^='40 recoverable']".into(), ids(4..=8)),
        (".cell.noise".into(), ids(9..=9)),
        ("#finding-1 a".into(), ids(4..=8)),
    ] {
        for _ in 0..2 {
            browser.click(&link);
            assert_eq!(browser.rows(), rows, "{link}");
            assert!(browser.get::<bool>("probe.isInView('.rows details')"));
        }
        assert_eq!(browser.get::<Value>("probe.controls()")["holder"], "");
        browser.travel(-1);
        assert_eq!(browser.rows(), [1]);
        assert_eq!(browser.get::<Value>("probe.controls()"), filtered);
    }
    browser.reload();
    assert_eq!(browser.get::<Value>("probe.controls()"), filtered);
    browser.travel(1);
    assert_eq!(browser.rows(), ids(4..=8));
    browser.click("#picked button");
    assert_eq!(browser.rows(), ids(1..=8));
    assert_eq!(
        browser.texts(".bar:not([href])").len(),
        2,
        "no snapshot saw these"
    );
    assert_eq!(browser.get::<[String; 0]>("probe.errors"), [""; 0]);
}

#[test]
fn the_keyboard_reaches_the_filter_at_once_and_words_match_what_is_shown() {
    let mut findings = busy(5);
    findings.stacks[1][0].function = "read_line".into();
    findings.lifetimes = Some(measured_heap());
    let (mut browser, page) = (Browser::start(), page(&with_checks("", &findings), &[]));
    browser.open(&page, "");
    browser.press("Tab");
    browser.press("Enter");
    browser.type_text("TTY");
    assert_eq!(browser.rows(), [1]);
    browser.click("[name=deep]");
    assert_eq!(browser.rows(), ids(1..=8), "each route has the terminal");
    browser.choose("words", "unlock_keyring main");
    assert_eq!(browser.rows(), ids(4..=8));
    browser.choose("words", "");
    browser.choose("holder", &format!("{LONG_PROCESS}[7] heap"));
    browser.choose("snapshot", "before");
    assert_eq!(browser.rows(), [2]);

    browser.open(&page, "#row-9");
    assert_eq!(browser.rows(), [9]);
    assert_eq!(browser.texts(".inside pre").len(), 1);
    browser.get::<Value>("document.querySelector('.memory a').focus()");
    browser.press("ArrowRight");
    browser.press("Enter");
    assert_eq!(browser.rows(), [2]);
    browser.press("/");
    assert_eq!(
        browser.get::<String>("document.activeElement.name"),
        "words"
    );

    assert!(browser.texts(".lifetimes h3")[0].ends_with("the heap of vaultd"));
    assert!(browser.texts(".lifetimes dt").contains(&"Holes".to_owned()));
    let sites = ".lifetimes tbody td:first-child";
    assert_eq!(browser.texts(sites).len(), 30);
    for first in ["site_29", "site_00"] {
        browser.click(".lifetimes th:nth-child(6) button");
        assert_eq!(browser.texts(sites)[0], first);
    }
    assert_eq!(browser.texts(sites)[2], "site_02", "14 is more than 7");
}

#[test]
fn holders_and_writers_are_readable_on_a_phone_and_side_by_side() {
    let mut findings = busy(5);
    findings.lifetimes = Some(measured_heap());
    let site = with_checks(NONE_AFTER, &findings);
    site.save(&new_run(&scenario(NONE_AFTER), &busy(2)));
    let mut browser = Browser::start();
    let names = "'.rows .holder, .rows .writer, .who > *, .node, .site'";
    for (arguments, width, columns) in [
        (&["demo-1"][..], 390, 1),
        (&["--all"], 390, 0),
        (&["demo-1", "demo-2"], 390, 1),
        (&["demo-1", "demo-2"], 1280, 2),
    ] {
        browser.resize(width);
        browser.open(&page(&site, arguments), "");
        browser.click("#row-4 summary");
        assert!(browser.texts(".rows .writer")[0].ends_with(LONG_CALLER));
        let unreadable: Vec<String> = browser.get(&format!("probe.unreadable({names})"));
        assert_eq!(unreadable, [""; 0], "{arguments:?} at {width}");
        assert!(browser.get::<u32>("document.documentElement.scrollWidth") <= width);
        assert_eq!(browser.get::<u32>("probe.covered('.chart a[href]')"), 0);
        let lefts = "new Set(probe.shown('.timeline').map((it) => it.offsetLeft)).size";
        assert_eq!(browser.get::<u32>(lefts), columns);
    }
    assert_eq!(browser.texts(".changes b"), ["unchanged"; 4]);
    browser.click(&format!(".changes a{MANY}"));
    assert_eq!(browser.rows(), ids(4..=8));
    browser.click("#picked button");
    browser.choose("run", "demo-2");
    assert_eq!(browser.rows(), ids(10..=14));

    let site = TempStore::with_run(&traced(HOSTILE_NAME));
    browser.open(&page(&site, &[]), "");
    assert_eq!(browser.texts("#row-2 .holder"), [HOSTILE_NAME]);
    assert_eq!(browser.get::<String>("document.title"), "demo-1 - linger");
    let foreign = "document.querySelectorAll('[src], link, [href]:not([href^=\"#\"])').length";
    assert_eq!(browser.get::<u32>(foreign), 0);
}

/// The number of pixels of this colour on all the sheets.
fn pixels(pdf: &Path, colour: [u8; 3]) -> usize {
    let sheets = Command::new("pdftoppm")
        .args(["-r", "96"])
        .arg(pdf)
        .output();
    let is_close = |pixel: &&[u8]| (0..3).all(|at| pixel[at].abs_diff(colour[at]) < 4);
    // Each sheet has a header of its own, which shifts its pixels, so every offset is tried.
    sheets.unwrap().stdout.windows(3).filter(is_close).count()
}

#[test]
fn a_print_on_a4_keeps_bars_marks_columns_and_stacks() {
    need_host_packages(&["poppler-utils"]);
    // Only marks are drawn in the colour of free pages, and only a bar in that of devices.
    let mut findings = busy(5);
    for (number, row) in (0..).zip(&mut findings.snapshots[1].rows[1..6]) {
        row.holder.owner = Some(linger_records::Owner::Free);
        row.address += number * (8 << 20);
    }
    findings.snapshots[1].rows[0].flows = vec![0];
    let site = with_checks(NONE_AFTER, &findings);
    site.save(&new_run(&scenario(NONE_AFTER), &released("server")));
    let mut browser = Browser::start();
    // The runs of a suite are folded until they are printed.
    browser.open(&page(&site, &["--all"]), "");
    browser.click("#row-4 summary");
    let pdf = browser.print();
    assert!(browser.texts(".timeline").is_empty());

    let (free, device) = ([0xc2, 0x40, 0x8c], [0x7d, 0x5b, 0xd0]);
    let drawn = [free, device].map(|it| pixels(&pdf, it));
    let text = Command::new("pdftotext")
        .arg("-layout")
        .arg(&pdf)
        .arg("-")
        .output();
    let text = String::from_utf8(text.unwrap().stdout).unwrap();
    let has_line =
        |parts: &[&str]| (text.lines()).any(|line| parts.iter().all(|part| line.contains(part)));
    for parts in [
        &["Failed:", "1 of 2 runs failed"][..],
        &[
            "Id",
            "Holder",
            "State",
            "Form",
            "Bytes",
            "Exposes",
            "Written by",
        ],
        &["before", "kernel tty", "plain", "0-7", "receive_char"],
        &["n_tty_read < prompt < main"],
        &["free < logout < main"],
        &["2.", "unlock_keyring", "server.c:12"],
    ] {
        assert!(has_line(parts), "no line with {parts:?} in {text}");
    }

    browser.get::<Value>("document.querySelectorAll('.bar, .cell').forEach((it) => it.remove())");
    let pdf = browser.print();
    let without = [free, device].map(|it| pixels(&pdf, it));
    assert!(
        drawn[0] > without[0] + 300 && drawn[1] > without[1] + 2000,
        "{drawn:?} {without:?}"
    );
}

#[test]
fn a_run_of_over_2000_rows_has_no_dead_link_and_no_covered_mark() {
    let site = with_checks(NONE_AFTER, &busy(2600));
    let mut browser = Browser::start();
    browser.open(&page(&site, &[]), "");
    assert_eq!(browser.rows().len(), 100);
    assert!(browser.texts("#count")[0].starts_with("2603 of 2604 rows"));
    assert_eq!(browser.get::<u32>("probe.covered('.chart a[href]')"), 0);

    // A mark covers 2 MiB. These rows expose no more than the later ones, so they come last.
    browser.click(".cell[title^='4096 recoverable']");
    browser.click("#more");
    assert_eq!(browser.rows(), ids(4..=515));
    browser.click("#row-4 summary");
    assert_eq!(browser.texts(".brief"), ["linger why 4"]);
    browser.click(&format!(".bar{MANY}"));
    browser.click("#more");
    browser.click("#more");
    assert_eq!(browser.rows(), ids(4..=2603));

    // In a large suite, a run gets fewer rows than this one has, and a link says so.
    for _ in 0..29 {
        site.save(&new_run(&scenario(""), &findings(vec![], vec![])));
    }
    browser.open(&page(&site, &["--all"]), "");
    browser.click("a[href='#run-1']");
    browser.click(&format!(".node{MANY}"));
    assert!(
        browser.texts("#picked")[0].contains("2600 rows. This page has no room for 600 of them")
    );
    assert!(browser.texts(".rows > .warn")[0].starts_with("604 rows of demo-1"));
}
