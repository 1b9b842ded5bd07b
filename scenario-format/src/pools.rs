//! The `[pools]` table, which declares an allocator by its functions.

use linger_records::PoolFunction;

use crate::error::Parsed;
use crate::fields::Field;

pub(crate) const KEYS: &[&str] = &["allocate", "free"];
const EXAMPLES: [&str; 2] = [
    r#"allocate = "pool_alloc(pool, size)""#,
    r#"free = ["pool_free(pool, block)", "pool_reset(pool)"]"#,
];

pub(crate) fn read(field: Field) -> Parsed<Vec<PoolFunction>> {
    let table = field.table()?;
    table.allow_only(KEYS)?;
    let mut functions = Vec::<PoolFunction>::new();
    for ((key, example), parse) in KEYS
        .iter()
        .zip(EXAMPLES)
        .zip([PoolFunction::allocating, PoolFunction::freeing])
    {
        for item in table.required(key, example)?.one_or_list(Ok)? {
            let wrong = |problem| {
                item.bad_value(problem)
                    .help(format!("write it as in: {example}"))
            };
            let function = parse(item.string()?).map_err(wrong)?;
            if functions.iter().any(|it| it.name == function.name) {
                return Err(item.bad_value(format!("`{}` is listed twice", function.name)));
            }
            functions.push(function);
        }
    }
    let frees_whole_pool = functions
        .iter()
        .find(|it| it.size.is_none() && it.block.is_none());
    match frees_whole_pool.zip(
        functions
            .iter()
            .find(|it| it.size.is_some() && it.pool.is_none()),
    ) {
        Some((frees, allocates)) => Err(field.bad_key(format!(
            "`{}` frees a whole pool, so `{}` needs an argument `pool` too",
            frees.name, allocates.name
        ))),
        None => Ok(functions),
    }
}
