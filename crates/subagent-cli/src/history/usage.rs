//! `subagent usage`.

use serde_json::json;
use subagent_host::{Limit, UsageTotal};

use crate::args::UsageArgs;
use crate::exit::Exit;
use crate::terminal::{plain, tell};
use crate::{describe, lookup};

pub(crate) fn usage(args: &UsageArgs) -> anyhow::Result<Exit> {
    let workspace = if args.all { None } else { Some(args.place.workspace()?) };
    let within = args.since.map(|Limit(duration)| duration);
    let (totals, errors) = lookup::records()?.usage(workspace.as_ref(), within);
    for error in errors {
        tell(format_args!("a record is left out: {error}"));
    }
    let text = if args.json {
        format!("{}\n", json!(totals))
    } else {
        let heading = ["PROVIDER", "MODEL", "RUNS", "INPUT", "CACHED", "OUTPUT", "COST"];
        let rows = std::iter::once(heading.map(str::to_owned)).chain(totals.iter().map(row));
        rows.map(|[provider, model, runs, input, cached, output, cost]| {
            format!("{provider:<12} {model:<24} {runs:>5} {input:>12} {cached:>12} {output:>10}  {cost}\n")
        })
        .collect()
    };
    Ok(describe::print(plain(&text).as_bytes()))
}

fn row(total: &UsageTotal) -> [String; 7] {
    let UsageTotal { provider, model, runs, runs_with_tokens, runs_with_cost, usage, .. } = total;
    let tokens =
        |count: u64| if *runs_with_tokens == 0 { "-".to_owned() } else { count.to_string() };
    let cost = match usage.cost {
        None => "-".to_owned(),
        Some(cost) if runs_with_cost == runs => cost.to_string(),
        Some(cost) => format!("{cost}, for {runs_with_cost} of them"),
    };
    [
        provider.clone(),
        model.as_deref().unwrap_or("-").to_owned(),
        runs.to_string(),
        tokens(usage.input_tokens),
        tokens(usage.cached_input_tokens),
        tokens(usage.output_tokens),
        cost,
    ]
}
