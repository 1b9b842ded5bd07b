//! The functions of an allocator that linger follows call by call.

use serde::{Deserialize, Serialize};

const MAX_ARGUMENTS: usize = 6;

/// A function that allocates or frees, and what its arguments mean. They are numbered from 1.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PoolFunction {
    pub name: String,
    /// This is set if the function allocates.
    pub size: Option<BlockSize>,
    /// The block that it frees or resizes.
    pub block: Option<usize>,
    /// The pool that it works on. A function with neither `size` nor `block` frees all of that pool.
    pub pool: Option<usize>,
    /// Where it stores the new block, if it returns an error number instead.
    pub out: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BlockSize {
    /// The product of two arguments, or just the first.
    Arguments(usize, Option<usize>),
    Bytes(u64),
    /// The block is a C string.
    String,
}

impl PoolFunction {
    /// Reads a signature such as `take(pool, size)`, or `take_slot(pool) = 64` for a fixed size.
    pub fn allocating(signature: &str) -> Result<Self, String> {
        let (call, fixed) = match signature.rsplit_once('=') {
            Some((call, fixed)) => (call, Some(fixed.trim())),
            None => (signature, None),
        };
        let mut function = Self::parse(call)?;
        function.size = match (function.size, fixed) {
            (Some(size), None) => Some(size),
            (None, Some("string")) => Some(BlockSize::String),
            (None, Some(bytes)) if let Ok(bytes @ 1..) = bytes.parse() => {
                Some(BlockSize::Bytes(bytes))
            }
            _ => {
                let problem =
                    "give the block's size once: name an argument `size`, or add `= BYTES`";
                return Err(problem.into());
            }
        };
        Ok(function)
    }

    /// Reads a signature such as `give_back(pool, block)`, or `reset(pool)` for a whole pool.
    pub fn freeing(signature: &str) -> Result<Self, String> {
        let function = Self::parse(signature)?;
        match function.block.or(function.pool) {
            // Many functions are told the size of the block that they free.
            Some(_) => Ok(Self {
                size: None,
                ..function
            }),
            None => Err("name an argument `block`, or `pool` if it frees a whole pool".into()),
        }
    }

    fn parse(call: &str) -> Result<Self, String> {
        let parts = call
            .trim()
            .strip_suffix(')')
            .and_then(|it| it.rsplit_once('('));
        let Some((name, arguments)) = parts.filter(|(name, _)| !name.trim().is_empty()) else {
            return Err("write the function's name, and its arguments in parentheses".into());
        };
        let roles = ["size", "count", "block", "pool", "out"];
        let mut numbers = [None; 5];
        for (number, argument) in (1..).zip(arguments.split_terminator(',').map(str::trim)) {
            match roles.iter().position(|&role| role == argument) {
                _ if number > MAX_ARGUMENTS => {
                    return Err(format!("list at most {MAX_ARGUMENTS} arguments"));
                }
                Some(role) if numbers[role].replace(number).is_some() => {
                    return Err(format!("two arguments are named `{argument}`"));
                }
                None if argument != "_" => {
                    let roles = roles.join("`, `");
                    return Err(format!(
                        "`{argument}` is not one of `{roles}`; write `_` for any other argument"
                    ));
                }
                _ => {}
            }
        }
        let [size, count, block, pool, out] = numbers;
        if count.is_some() && size.is_none() {
            return Err("`count` needs a `size` beside it".into());
        }
        Ok(Self {
            name: name.trim().to_owned(),
            size: size.map(|size| BlockSize::Arguments(size, count)),
            block,
            pool,
            out,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_gives_each_argument_its_role() {
        let grow = PoolFunction::allocating(" Pool::grow(pool, _, block,count, size) ").unwrap();
        assert_eq!(
            (&*grow.name, grow.pool, grow.block, grow.size),
            (
                "Pool::grow",
                Some(1),
                Some(3),
                Some(BlockSize::Arguments(5, Some(4)))
            )
        );
        let slot = PoolFunction::allocating("slot() = 64").unwrap();
        assert_eq!(slot.size, Some(BlockSize::Bytes(64)));
        assert_eq!(
            PoolFunction::freeing("put(block, size)").unwrap().size,
            None
        );
    }

    #[test]
    fn a_signature_that_could_mean_two_things_is_refused() {
        for signature in [
            "f",
            "(size)",
            "f(_)",
            "f(size) = 8",
            "f() = 0",
            "f(size, size)",
            "f(n)",
        ] {
            assert!(PoolFunction::allocating(signature).is_err(), "{signature}");
        }
        assert!(PoolFunction::freeing("f(_, size)").is_err());
    }
}
