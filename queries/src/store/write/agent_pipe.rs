//! Recognises the copies that linger's agent leaves in the pipe through which it gives a step its
//! standard input.

use linger_records::{Flow, FlowId, Medium, Owner, Region, Row, State, Writer};

/// This is added to the `detail` of such a row.
pub const REMARK: &str = "linger's agent sent a step's input through this pipe";

/// Whether the agent wrote all of the row's bytes to a pipe, and nobody has taken their page over.
pub fn is_in_agent_pipe(row: &Row, flows: &[Flow]) -> bool {
    let holder = &row.holder;
    let is_where_it_was_left = match (&holder.region, holder.state) {
        // `splice` hands the page itself to another pipe or to a socket.
        (Some(Region::Pipe | Region::Socket), Some(State::Reused)) => false,
        (Some(Region::Pipe), _) => true,
        (_, state) => state == Some(State::Reused) && holder.owner == Some(Owner::Kernel),
    };
    let is_delivery = |&id: &FlowId| is_delivery(id, flows) == Some(true);
    is_where_it_was_left && !row.flows.is_empty() && row.flows.iter().all(is_delivery)
}

/// The agent is the process that reads the control device. It does so into its buffer, and then writes
/// that to the pipe. A name would not do, since any process can call itself `agent`.
fn is_delivery(id: FlowId, flows: &[Flow]) -> Option<bool> {
    let parent = |flow: &Flow| flows.get(flow.parent? as usize);
    let task = |flow: &Flow| match &flow.writer {
        Writer::Code(code) if !code.in_interrupt => code.pid,
        _ => None,
    };
    let in_pipe = flows.get(id as usize)?;
    let in_buffer = parent(in_pipe)?;
    Some(
        in_pipe.holder.region == Some(Region::Pipe)
            && parent(in_buffer)?.medium == Medium::Agent
            && task(in_pipe)? == task(in_buffer)?,
    )
}
