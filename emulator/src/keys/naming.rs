//! Names each key by where it was born and where it was first used.

use std::collections::HashMap;

use linger_records::{Frame, KeyOrigin};
use linger_scenario_format::Masker;
use linger_scenario_format::script::{Secret, numbered};

use super::orders::{Birth, Orders, Role};

/// Gives the keys as secrets, in the order of `orders.keys`. `known` are the run's other secrets.
pub fn name(orders: &Orders, births: &[Birth], known: &[Secret]) -> Vec<Secret> {
    let mut earliest: HashMap<(&str, bool), &Birth> = HashMap::new();
    for birth in births.iter().filter(|it| !it.stack.is_empty()) {
        let (key, place) = &orders.places[birth.place];
        let first = earliest
            .entry((key, place.role == Role::RoundKey))
            .or_insert(birth);
        if birth.guest_ns < first.guest_ns {
            *first = birth;
        }
    }
    let (masker, mut counts) = (Masker::new(known), HashMap::<String, usize>::new());
    let mut masked: HashMap<String, String> = HashMap::new();
    let mut mask = |text: String| {
        let hide = |text: &String| String::from_utf8_lossy(&masker.mask(text.as_bytes())).into();
        masked.entry(text).or_insert_with_key(hide).clone()
    };
    let keys = orders.keys.iter().map(|(provisional, key)| {
        let stack = |is_use: bool| Some(&earliest.get(&(provisional, is_use))?.stack[..]);
        let (born_in, used_by) = (stack(false), stack(true).unwrap_or(&key.used_by));
        let name = mask(
            match (born_in.and_then(entry_point), entry_point(used_by)) {
                _ if let Some(label) = &key.label => format!("key({label})"),
                (Some(born), Some(used)) if born != used => format!("key({born} -> {used})"),
                (Some(only), _) | (None, Some(only)) => format!("key({only})"),
                (None, None) => "key(unknown)".into(),
            },
        );
        let count = counts.entry(name.clone()).or_default();
        *count += 1;
        let mut secret = Secret::new(numbered(&name, *count), key.value.clone());
        secret.key_origin = Some(KeyOrigin {
            made_from: key.made_from.clone(),
            used_as: key.uses[0].clone(),
            first_used_by: mask(text_of(used_by)),
            born_in: born_in.map(|it| mask(text_of(it))),
        });
        secret
    });
    keys.collect()
}

fn text_of(stack: &[Frame]) -> String {
    Vec::from_iter(stack.iter().map(|it| it.function.as_str())).join(" < ")
}

/// Gives the function that a user would know a stack by. In a library, that is the one which was
/// called from outside. Elsewhere it is the innermost that does more than copy.
fn entry_point(stack: &[Frame]) -> Option<&str> {
    let only_copies = |frame: &&Frame| {
        let name = frame
            .function
            .trim_start_matches("runtime.")
            .trim_start_matches('_');
        frame.object.contains("/libc.so")
            || name.starts_with("memcpy")
            || name.starts_with("memmove")
    };
    let frames = Vec::from_iter(stack.iter().skip_while(only_copies));
    let innermost = frames.first().copied().or(stack.first())?;
    let same_object = frames.iter().take_while(|it| it.object == innermost.object);
    let mut named = same_object.filter(|it| !it.function.contains("+0x"));
    let chosen = match innermost.object.contains(".so") {
        true => named.last(),
        false => named.find(|it| !it.is_inlined),
    };
    Some(&chosen.unwrap_or(&innermost).function)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(frames: &[(&str, &str)]) -> Option<String> {
        let frame = |&(function, object): &(&str, &str)| Frame {
            function: function.into(),
            object: object.into(),
            source: None,
            is_inlined: false,
            unresolved: None,
            shape: None,
        };
        entry_point(&Vec::from_iter(frames.iter().map(frame))).map(String::from)
    }

    #[test]
    fn a_stack_goes_by_its_call_into_a_library_or_else_by_its_innermost_function() {
        let (libc, library) = ("/lib/libc.so.6", "/lib/libcrypto.so.3");
        let through_library = [
            ("memcpy", libc),
            ("libcrypto.so.3+0x10", library),
            ("EVP_KDF_derive", library),
            ("PKCS5_PBKDF2_HMAC", library),
            ("main", "/a.out"),
        ];
        assert_eq!(chosen(&through_library).unwrap(), "PKCS5_PBKDF2_HMAC");
        let in_kernel = [
            ("__memcpy", "vmlinux"),
            ("hkdf", "vmlinux"),
            ("ioctl", "vmlinux"),
        ];
        assert_eq!(chosen(&in_kernel).unwrap(), "hkdf");
        assert_eq!(chosen(&[("a.out+0x10", "/a.out")]).unwrap(), "a.out+0x10");
        assert_eq!(chosen(&[]), None);
    }
}
