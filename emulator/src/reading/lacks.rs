//! Turns the symbols, types and members that a play needed, and did not find, into losses.
//!
//! The specimens cannot reach everything: the guest may have no module loaded yet, for one. So this is
//! done for every play. What a kernel lacks because of its configuration is never looked for.

use std::collections::BTreeSet;

use linger_records::{KernelPart, Loss};

/// A name that has one of these words in it is needed for the part.
fn words_of(part: KernelPart) -> &'static [&'static str] {
    match part {
        KernelPart::Tasks => &["task_struct.", "current_task", "init_task"],
        KernelPart::Programs => &["signal_struct."],
        KernelPart::ProcessMemory => &["mm_struct", "vm_area_", "maple", "page.", "folio.", "PG"],
        KernelPart::FreePages | KernelPart::CompoundPages => &["page.", "folio.", "PG"],
        KernelPart::Swap => &["swap"],
        KernelPart::SlabObjects => &["slab", "kmem_cache", "sheaf", "barn"],
        KernelPart::StaticData => &["__per_cpu_"],
        KernelPart::Stacks => &["_stack", "vmap", "vm_struct"],
        KernelPart::SavedRegisters => &["fpu", "fpstate", "pt_regs"],
        KernelPart::Pipes => &["pipe"],
        KernelPart::Sockets => &["sock", "sk_buff", "skb", "page_frag", "alloc_cache"],
        KernelPart::Terminals => &["tty", "vc_"],
        KernelPart::Files => &["mount", "dentry", "inode.", "super_block", "file."],
        KernelPart::Modules => &["module", "mod_"],
        KernelPart::CallStacks => &["orc_", "ORC_"],
        KernelPart::Interrupts => &["preempt"],
        KernelPart::Releases => &["folio_batch", "init_on_free"],
        KernelPart::Other => &[],
    }
}

fn is_for(part: KernelPart, name: &str) -> bool {
    let has_word = |&part: &KernelPart| words_of(part).iter().any(|word| name.contains(word));
    match part {
        KernelPart::Other => !KernelPart::ALL.iter().any(has_word),
        _ => has_word(&part),
    }
}

/// Adds the names to the evidence against their parts, of which each has at most one loss.
pub fn add_lacks(losses: &mut Vec<Loss>, lacks: &BTreeSet<String>) {
    for &part in KernelPart::ALL {
        let known = losses.iter().enumerate().find_map(|(index, loss)| {
            let (_, evidence) = loss.unreadable_part().filter(|it| it.0 == part)?;
            Some((index, evidence))
        });
        let is_new = |name: &&str| {
            known.is_none_or(|(_, evidence)| !evidence.split([' ', ',']).any(|it| it == *name))
        };
        let names = lacks.iter().map(String::as_str).filter(is_new);
        let names = Vec::from_iter(names.filter(|name| is_for(part, name))).join(", ");
        match known {
            _ if names.is_empty() => {}
            Some((index, evidence)) => {
                losses[index] = part.loss(&format!("{evidence}, and the kernel has no {names}"));
            }
            None => losses.push(part.loss(&format!("the kernel has no {names}"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_is_reported_once_under_its_part() {
        let mut losses = vec![KernelPart::Pipes.loss("a pipe was missed")];
        let lacks = ["pipe_buffer.len", "swap_info", "unheard_of"]
            .map(String::from)
            .into();
        add_lacks(&mut losses, &lacks);
        add_lacks(&mut losses, &lacks);
        let expected = [
            KernelPart::Pipes.loss("a pipe was missed, and the kernel has no pipe_buffer.len"),
            KernelPart::Swap.loss("the kernel has no swap_info"),
            KernelPart::Other.loss("the kernel has no unheard_of"),
        ];
        assert_eq!(losses, expected);
    }
}
