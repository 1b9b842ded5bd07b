use super::*;
use crate::testing::{FakeMachine, KernelBuilder};

const LINK: u64 = 8;
const NODE: u64 = 16;
const MAPLE_LEAF: u64 = 1;
const MAPLE_BRANCH: u64 = 3;

fn machine() -> FakeMachine {
    KernelBuilder::default()
        .structure("list_head", "next:8")
        .structure("rb_node", "rb_left:8 rb_right:8")
        .structure("rb_root", "rb_node:8")
        .structure("item", "key:8 link:list_head node:rb_node")
        .structure("xarray", "xa_head:8")
        .structure("xa_node", "shift:8 slots:512")
        .structure("maple_tree", "ma_root:8")
        .structure("maple_range_64", "parent:8 pivot:120 slot:128")
        .structure("maple_arange_64", "parent:8 pivot:72 slot:80")
        .constant("maple_leaf_64", MAPLE_LEAF)
        .constant("maple_arange_64", MAPLE_BRANCH)
        .build()
}

#[test]
fn a_chain_is_followed_to_its_end_unless_it_breaks_or_never_ends() {
    assert_eq!(chain(1, 4, |item| Some(item + 1)), Some(vec![1, 2, 3]));
    assert_eq!(chain(4, 4, |_| None), Some(vec![]));
    assert_eq!(chain(1, 4, |item| (item < 2).then_some(item + 1)), None);
    assert_eq!(chain(1, 0, |item| Some(item + 1)), None);
}

#[test]
fn a_loop_of_any_shape_is_noticed_within_a_few_turns() {
    for length in 1..40 {
        for back_to in 1..=length {
            let steps = std::cell::Cell::new(0);
            let next = |item| {
                steps.update(|count| count + 1);
                Some(if item == length { back_to } else { item + 1 })
            };
            assert_eq!(chain(1, 0, next), None);
            assert!(steps.get() <= 2 * length, "{length}, {back_to}");
        }
    }
}

#[test]
fn a_list_gives_its_structs_or_nothing_if_it_does_not_return_to_its_head() {
    let mut machine = machine();
    let head = machine.allocate();
    let second = machine.object(&[("item.link.next", head.0)]);
    let first = machine.object(&[("item.link.next", second.0 + LINK)]);
    machine.set_word(head, first.0 + LINK);
    let items = |machine: &FakeMachine| machine.guest().list(head, "item.link");
    assert_eq!(items(&machine), Some(vec![first, second]));
    for corrupt in [first.0 + LINK, 0, 0xdead_0000_0000_0100] {
        machine.set_word(second + LINK, corrupt);
        assert_eq!(items(&machine), None);
    }
}

#[test]
fn a_red_black_tree_is_listed_and_searched_unless_it_loops() {
    let mut machine = machine();
    let [low, high] = [10, 30].map(|key| machine.object(&[("item.key", key)]));
    let top = machine.object(&[
        ("item.key", 20),
        ("item.node.rb_left", low.0 + NODE),
        ("item.node.rb_right", high.0 + NODE),
    ]);
    let root = machine.object(&[("rb_root.rb_node", top.0 + NODE)]);
    let find = |guest: Guest, key: u64| {
        guest.tree_find(root, "item.node", |item| {
            Some(key.cmp(&guest.get(item, "item.key")?))
        })
    };
    let mut items = machine.guest().tree(root, "item.node").unwrap();
    items.sort();
    assert_eq!(items, [low, high, top]);
    let found = [10, 30, 25].map(|key| find(machine.guest(), key));
    assert_eq!(found, [Some(low), Some(high), None]);

    machine.set(high, &[("item.node.rb_left", top.0 + NODE)]);
    assert_eq!(machine.guest().tree(root, "item.node"), None);
    assert_eq!(find(machine.guest(), 25), None);
}

/// Returns the tagged pointer by which a parent refers to the node.
fn xarray_node(machine: &mut FakeMachine, shift: u64, slots: &[(u64, u64)]) -> u64 {
    let node = machine.object(&[("xa_node.shift", shift)]);
    for &(slot, entry) in slots {
        machine.set_word(node + 8 + 8 * slot, entry);
    }
    node.0 | 2
}

#[test]
fn an_xarray_gives_pointers_values_and_the_head_of_a_large_entry() {
    let mut machine = machine();
    let folio = machine.allocate().0;
    let (sibling_of_4, value_99) = (4 << 2 | 2, 99 << 1 | 1);
    let leaf = xarray_node(
        &mut machine,
        0,
        &[(4, folio), (5, sibling_of_4), (9, value_99)],
    );
    let top = xarray_node(&mut machine, 6, &[(2, leaf)]);
    let [array, single] = [top, folio].map(|head| machine.object(&[("xarray.xa_head", head)]));
    let guest = machine.guest();
    let entries = [132, 133, 134, 4, 1 << 20].map(|index| guest.xarray_load(array, index));
    assert_eq!(entries, [folio, folio, 0, 0, 0].map(Some));
    assert_eq!(guest.xarray_values(array), Some(vec![(137, 99)]));
    let entries = [0, 1].map(|index| guest.xarray_load(single, index));
    assert_eq!(entries, [Some(folio), Some(0)]);
}

#[test]
fn an_xarray_that_loops_gives_nothing() {
    let mut machine = machine();
    let node = xarray_node(&mut machine, 6, &[]);
    machine.set_word(VirtAddr(node - 2 + 8), node);
    let array = machine.object(&[("xarray.xa_head", node)]);
    assert_eq!(machine.guest().xarray_load(array, 0), None);
    assert_eq!(machine.guest().xarray_entries(array), None);
}

/// Each slot is given as the last index that it covers, and its entry.
fn maple_node(machine: &mut FakeMachine, node_type: u64, slots: &[(u64, u64)]) -> u64 {
    let node = machine.allocate();
    let first_slot = node + if node_type == MAPLE_LEAF { 128 } else { 80 };
    for (index, &(pivot, entry)) in (0..).zip(slots) {
        machine.set_word(node + 8 + 8 * index, pivot);
        machine.set_word(first_slot + 8 * index, entry);
    }
    node.0 | node_type << 3 | 2
}

#[test]
fn a_maple_tree_gives_each_range_and_gap_unless_it_loops() {
    let mut machine = machine();
    // A pivot of 0 after the first means that the slot reaches to the node's own limit.
    let left = maple_node(&mut machine, MAPLE_LEAF, &[(99, 0), (199, 7), (0, 8)]);
    let right = maple_node(&mut machine, MAPLE_LEAF, &[(599, 9), (u64::MAX, 0)]);
    let top = maple_node(
        &mut machine,
        MAPLE_BRANCH,
        &[(499, left), (u64::MAX, right)],
    );
    let tree = machine.object(&[("maple_tree.ma_root", top)]);
    let found = [0, 100, 199, 200, 500, 600].map(|at| machine.guest().maple_load(tree, at));
    let expected = [
        (0, 99),
        (7, 199),
        (7, 199),
        (8, 499),
        (9, 599),
        (0, u64::MAX),
    ];
    assert_eq!(found, expected.map(Some));

    machine.set_word(VirtAddr(top & !0xff) + 80, top);
    assert_eq!(machine.guest().maple_load(tree, 0), None);
}
