//! Prints rows as a table, as JSON or as CSV.

use std::collections::HashSet;
use std::io::{self, IsTerminal};

use clap::ValueEnum;
use comfy_table::{Cell, CellAlignment, ContentArrangement, Table, presets};
use console::Term;
use linger_queries::{ResultSet, Value};

use super::escape::{defuse_formula, escape_controls, json_string};
use super::print;
use crate::failure::{Failure, Result};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    Json,
    Csv,
}

pub fn print_rows(rows: &ResultSet, format: Format) -> Result {
    match format {
        Format::Table => print(table(rows)),
        Format::Json => print(json(rows)),
        Format::Csv => print(csv(rows).map_err(Failure::no_verdict)?),
    }
}

pub fn table(rows: &ResultSet) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    if let Some((_, width)) = Term::stdout().size_checked() {
        table.set_width(width);
        table.set_content_arrangement(ContentArrangement::Dynamic);
    }
    table.set_header(rows.columns.iter().map(|name| escape_controls(name)));
    table.add_rows(rows.rows.iter().map(|row| row.iter().map(table_cell)));
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        let is_number = |row: &Vec<Value>| matches!(row[index], Value::Integer(_) | Value::Real(_));
        if rows.rows.iter().any(is_number) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt() + "\n"
}

fn table_cell(value: &Value) -> Cell {
    Cell::new(match value {
        Value::Null => String::new(),
        Value::Integer(number) => number.to_string(),
        Value::Real(number) => format!("{number:?}"),
        Value::Text(text) => escape_controls(text),
        Value::Blob(bytes) => bytes.escape_ascii().to_string(),
    })
}

fn json(rows: &ResultSet) -> String {
    let keys = distinct_keys(&rows.columns);
    let object = |row: &Vec<Value>| {
        let member = |(key, value)| format!("{key}:{}", json_value(value));
        let members: Vec<_> = keys.iter().zip(row).map(member).collect();
        format!("{{{}}}", members.join(","))
    };
    let objects: Vec<_> = rows.rows.iter().map(object).collect();
    format!("[{}]\n", objects.join(",\n"))
}

/// Numbers repeated column names. A join can repeat a name, and a JSON parser would keep only one.
fn distinct_keys(columns: &[String]) -> Vec<String> {
    let mut taken = HashSet::new();
    let key = |name: &String| {
        let (mut key, mut number) = (name.clone(), 0);
        while !taken.insert(key.clone()) {
            number += 1;
            key = format!("{name}:{number}");
        }
        json_string(&key)
    };
    columns.iter().map(key).collect()
}

fn json_value(value: &Value) -> String {
    match value {
        Value::Null => "null".to_owned(),
        Value::Integer(number) => number.to_string(),
        Value::Real(number) => serde_json::Value::from(*number).to_string(),
        Value::Text(text) => json_string(text),
        Value::Blob(bytes) => json_string(&hex::encode(bytes)),
    }
}

fn csv(rows: &ResultSet) -> io::Result<Vec<u8>> {
    let on_terminal = io::stdout().is_terminal();
    let text = |text: &String| match on_terminal {
        true => defuse_formula(escape_controls(text)),
        false => defuse_formula(text.clone()),
    };
    let field = |value: &Value| match value {
        Value::Null => String::new(),
        Value::Integer(number) => number.to_string(),
        Value::Real(number) => format!("{number:?}"),
        Value::Text(value) => text(value),
        Value::Blob(bytes) => hex::encode(bytes),
    };
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(rows.columns.iter().map(text))?;
    for row in &rows.rows {
        writer.write_record(row.iter().map(field))?;
    }
    writer.into_inner().map_err(|error| error.into_error())
}
