//! Puts a call to each policy that bears on it. The strictest answer holds.

use std::path::{Path, PathBuf};

use openclaw_node::{Cell, FileOp, Widening};
use openclaw_policies::files::{self, Access, FileRules};
use openclaw_policies::tools::{Caller, Sender, ToolPolicy};
use openclaw_policies::{ApprovalsFile, Ask, CommandPolicy, Decision, Rule, Security, Verdict};
use tokio::task::block_in_place;

use super::Call;
use crate::config::{Agent, Settings};
use crate::inbox::{Origin, Profile};
use crate::places::View;
use crate::tools::{Errand, Reach};

/// The policies of one agent, for one person, as the settings stand now.
pub struct Judge {
    pub commands: CommandPolicy,
    pub tools: ToolPolicy,
    files: FileRules,
    patches_stay_inside: bool,
    is_guest: bool,
    is_on_node: bool,
    /// Those of the agents that handed the work down.
    above: Vec<Judge>,
}

impl Judge {
    pub fn new(settings: &Settings, agent: &Agent, grants: &ApprovalsFile, origin: &Origin, model: &str) -> Self {
        let handed_down_by = origin.as_delegate().into_iter().flat_map(|delegate| &delegate.agents);
        let above = handed_down_by.filter(|id| **id != agent.id).map(|id| match settings.agents.get(id) {
            Some(above) => Self::of_one(settings, above, grants, origin, model),
            None => {
                let mut nothing = Self::of_one(settings, agent, grants, origin, model);
                nothing.tools.restrict(format!("the removal of the agent {id}, which started this"), Vec::new());
                nothing
            }
        });
        Self { above: above.collect(), ..Self::of_one(settings, agent, grants, origin, model) }
    }

    fn of_one(settings: &Settings, agent: &Agent, grants: &ApprovalsFile, origin: &Origin, model: &str) -> Self {
        let (delegate, origin) = (origin.as_delegate(), origin.principal());
        let (global, own) = (&settings.config.tools, Some(&agent.entry.tools));
        let commands =
            CommandPolicy::new(&global.exec, Some(&agent.entry.tools.exec), grants, &agent.id, &settings.home.user);
        let sender = match origin {
            Origin::Chat { route, sender, .. } => Some(Sender {
                channel: &route.channel,
                id: &sender.id,
                e164: None,
                username: None,
                name: Some(&sender.name),
            }),
            Origin::Operator { .. } | Origin::Delegate(_) => None,
        };
        let group = settings.chats.group_tools(origin);
        let caller = Caller {
            owner: origin.is_owner(),
            model,
            sender,
            group: group.as_ref(),
            depth: delegate.map_or(0, |delegate| delegate.depth),
            max_depth: crate::tasks::max_depth(settings),
        };
        let mut tools = ToolPolicy::new(global, own, &caller);
        for list in delegate.iter().flat_map(|delegate| &delegate.tools) {
            tools.restrict("the tools that this work was started with".into(), list.clone());
        }
        let is_guest = origin.profile() != Profile::Owner;
        let opened = |paths: &[PathBuf]| {
            paths.iter().filter(|_| !is_guest).map(|path| settings.home.resolve(&path.to_string_lossy())).collect()
        };
        let files = FileRules {
            workspace: PathBuf::new(),
            skills: Vec::new(),
            readable: opened(&agent.sandbox.read),
            writable: opened(&agent.sandbox.write),
            workspace_only: global.workspace_only(own),
            security: commands.security(),
            ask: commands.ask(),
        };
        let patching = [&agent.entry.tools, global].into_iter().find_map(|tools| tools.exec.apply_patch.workspace_only);
        let patches_stay_inside = patching.unwrap_or(true);
        Self { commands, tools, files, patches_stay_inside, is_guest, is_on_node: false, above: Vec::new() }
    }

    /// The same policies, for what is done on a node.
    pub fn on_node(self) -> Self {
        let above = self.above.into_iter().map(Self::on_node).collect();
        Self { commands: self.commands.on_node(), is_on_node: true, above, ..self }
    }

    /// Whether a call of this tool could pass at all.
    pub fn offers(&self, tool: &str) -> bool {
        self.above.iter().chain([self]).all(|judge| judge.tools.check(tool).decision != Decision::Deny)
    }

    /// Whether `tools.fs.workspaceOnly` holds.
    pub fn keeps_to_workspace(&self) -> bool {
        self.above.iter().chain([self]).any(|judge| judge.files.workspace_only)
    }

    pub fn check(&self, call: &Call, view: &View) -> Verdict {
        let own =
            self.above.iter().map(|above| above.check_alone(call, view)).fold(self.check_alone(call, view), stricter);
        // A grant here would not spare the next question, so none is offered.
        let insisted = call.insists().map(|why| verdict(Decision::Ask, Rule::Ask, &format!("the node asks: {why}")));
        insisted.into_iter().fold(own, |own, insisted| stricter(insisted, own))
    }

    fn check_alone(&self, call: &Call, view: &View) -> Verdict {
        let specific = match call {
            Call::Planning { .. } => {
                return verdict(Decision::Allow, Rule::Tool, "an agent's own planning touches nothing");
            }
            Call::Host { .. } => return verdict(Decision::Ask, Rule::Host, "this host is not in sandbox.hosts"),
            Call::Tool { name, .. } => return self.unlisted_tool(self.tools.check(name)),
            Call::Own { request } => {
                let by_name = self.tools.check(&request.name);
                let concern = request.concern.as_ref().map(|why| verdict(Decision::Ask, Rule::Tool, why));
                return self.unlisted_tool(concern.into_iter().fold(by_name, stricter));
            }
            Call::Message { errand } => self.message(errand),
            Call::ForeignCommand { .. } if self.is_guest => verdict(
                Decision::Deny,
                Rule::Elevated,
                "only an owner's own conversation can use a node with no sandbox",
            ),
            Call::ForeignCommand { run } => {
                let env: Vec<_> = run.request.env.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
                let by_rules = |blind: &View| {
                    self.commands.check_with_env(&run.request.command, &env, "/".as_ref(), blind.resolver)
                };
                let unseen =
                    verdict(Decision::Ask, Rule::Elevated, "that node's programs and files cannot be seen from here");
                Verdict {
                    grants: Vec::new(),
                    ..stricter(self.unlisted_tool(unseen), block_in_place(|| View::blind(by_rules)))
                }
            }
            Call::Command { plan, .. } => {
                let env = plan.overrides();
                // A huge command can take most of a second, and every look-up touches the disk.
                let command =
                    block_in_place(|| self.commands.check_with_env(plan.command(), &env, plan.cwd(), view.resolver));
                self.widened(command, plan.widening())
            }
            Call::File { .. } | Call::AgentRead { .. } | Call::AgentWrite { .. } => self.file_access(call, view),
        };
        stricter(specific, self.tools.check(call.tool()))
    }

    /// The verdict on a plain command, even one that could not be prepared to run.
    pub fn check_command(&self, command: &str, cwd: &Path, cell: &Cell) -> Verdict {
        stricter(self.commands.check(command, cwd, cell.resolver()), self.tools.check("exec"))
    }

    /// For a call that nobody answered. Only a command inside the sandbox can pass, and only by `askFallback`.
    pub fn fallback(&self, call: &Call, view: &View) -> Verdict {
        self.above.iter().map(|above| above.fallback_alone(call, view)).fold(self.fallback_alone(call, view), stricter)
    }

    fn fallback_alone(&self, call: &Call, view: &View) -> Verdict {
        match call {
            Call::Command { plan, .. } if *plan.widening() == Widening::None && call.insists().is_none() => {
                self.commands.fallback_with_env(plan.command(), &plan.overrides(), plan.cwd(), view.resolver)
            }
            _ => verdict(Decision::Deny, Rule::AskFallback, "nobody answered in time"),
        }
    }

    /// More than the sandbox gives always asks, and is never granted for good.
    fn widened(&self, command: Verdict, widening: &Widening) -> Verdict {
        let wider = match widening {
            Widening::None => return command,
            _ if self.is_guest => {
                verdict(Decision::Deny, Rule::Elevated, "only an owner's own conversation can go beyond the sandbox")
            }
            Widening::Elevated => self.tools.check_elevated(),
            Widening::Paths { .. } => verdict(Decision::Ask, Rule::Workspace, "it asks for paths outside the sandbox"),
        };
        let programs = command.programs.clone();
        Verdict { grants: Vec::new(), programs, ..stricter(wider, command) }
    }

    /// What is sent to another chat leaves the machine, so it asks as a connection to a new host does.
    fn message(&self, errand: &Errand) -> Verdict {
        let place = match errand.reach {
            Reach::Here => verdict(Decision::Allow, Rule::Tool, "it stays in the chat that asked"),
            _ if self.is_guest => {
                verdict(Decision::Deny, Rule::Tool, "only an owner's own conversation can reach another chat")
            }
            Reach::Owner => verdict(Decision::Allow, Rule::Tool, "it goes to an owner"),
            Reach::Elsewhere => self.unlisted_tool(verdict(
                Decision::Ask,
                Rule::Tool,
                "it reaches another chat than the one that asked",
            )),
        };
        if errand.file().is_some() { stricter(place, self.tools.check("read")) } else { place }
    }

    fn file_access(&self, call: &Call, View { folders, resolver }: &View) -> Verdict {
        let access = if call.tool() == "read" { Access::Read } else { Access::Write };
        let mut rules =
            FileRules { workspace: folders.workspace.clone(), skills: folders.skills.clone(), ..self.files.clone() };
        if self.is_on_node {
            (rules.readable, rules.writable) = (folders.read.clone(), folders.write.clone());
        }
        let is_held_inside =
            !rules.workspace_only && self.patches_stay_inside && matches!(call, Call::File { op: FileOp::Patch(_) });
        rules.workspace_only |= is_held_inside;
        let check = |path: &PathBuf| {
            let mut verdict = files::check(access, &folders.absolute(path), &folders.workspace, &rules, *resolver);
            if is_held_inside {
                verdict.reason = verdict.reason.replace("tools.fs.", "tools.exec.applyPatch.");
            }
            verdict
        };
        let unnamed = || verdict(Decision::Ask, Rule::Workspace, "the call names no file");
        call.paths().iter().map(check).reduce(stricter).unwrap_or_else(unnamed)
    }

    /// An unknown tool may do anything that a command can, so `security` and `ask` hold for it too.
    fn unlisted_tool(&self, found: Verdict) -> Verdict {
        match (found.decision, self.commands.security(), self.commands.ask()) {
            (Decision::Ask, Security::Full, Ask::Off | Ask::OnMiss) => {
                verdict(Decision::Allow, Rule::Security, "security is \"full\"")
            }
            (Decision::Ask, Security::Deny, _) | (Decision::Ask, _, Ask::Off) => {
                Verdict { decision: Decision::Deny, ..found }
            }
            _ => found,
        }
    }
}

/// The first, if they are equally strict.
fn stricter(first: Verdict, second: Verdict) -> Verdict {
    if second.decision > first.decision { second } else { first }
}

fn verdict(decision: Decision, rule: Rule, reason: &str) -> Verdict {
    Verdict { decision, rule, word: None, reason: reason.to_owned(), grants: Vec::new(), programs: Vec::new() }
}
