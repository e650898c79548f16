//! `openclaw-node`: lends this machine to a supervisor.

fn main() {
    openclaw_node::enter();
}
