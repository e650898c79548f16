//! The seeded run. The seed fixes the order of work and of faults; the machine decides where each fault falls.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::{Duration, Instant};

use fastrand::Rng;
use openclaw_tests::Operator;
use serde_json::json;

use crate::checker::{acquit, gaps, judge};
use crate::daemon::tells_of_a_full_disk;
use crate::evidence::Evidence;
use crate::link::State;
use crate::setting;
use crate::work::{Answer, Kind, recurring_job};
use crate::world::{World, end};

/// How long a run goes on past its kills, ever more calmly, for a kind of work or fault that has not happened yet.
const OVERTIME: Duration = Duration::from_secs(600);
/// A fault that has met nothing by then is taken back, and does not count.
const LONGEST_ON_A_LINK: Duration = Duration::from_secs(2);
/// Commits go on for as long as the WAL has pages to use again.
const LONGEST_ON_A_DISK: Duration = Duration::from_secs(30);
const LONGEST_LULL: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    KillSupervisor,
    KillAgent,
    KillNode,
    CutNodeLink,
    StallNodeLink,
    CutChat,
    CutModel,
    StallModel,
    FillDisk,
    FillNodeDisk,
}

use Fault::*;

const KILLS: [Fault; 3] = [KillSupervisor, KillAgent, KillNode];
const LASTING: [Fault; 7] = [CutNodeLink, StallNodeLink, CutChat, CutModel, StallModel, FillDisk, FillNodeDisk];

/// Deals each card once before any comes again.
struct Deck<T> {
    cards: Vec<T>,
    left: usize,
    random: Rng,
}

impl<T: Copy> Deck<T> {
    fn new(cards: impl IntoIterator<Item = T>, random: &mut Rng) -> Self {
        Self { cards: cards.into_iter().collect(), left: 0, random: random.fork() }
    }

    fn deal(&mut self) -> T {
        if self.left == 0 {
            self.random.shuffle(&mut self.cards);
            self.left = self.cards.len();
        }
        self.left -= 1;
        self.cards[self.left]
    }
}

struct Lasting {
    fault: Fault,
    since: Instant,
    length: Duration,
    /// The link's hits or the log's length when it began.
    baseline: u64,
}

struct Storm {
    world: World,
    random: Rng,
    work: Deck<Kind>,
    answers: Deck<Answer>,
    lasting: Vec<Lasting>,
    /// The faults that met something.
    struck: BTreeMap<Fault, usize>,
}

#[tokio::test]
async fn work_under_random_faults_keeps_every_promise() {
    let (seed, kills) = (setting("CHAOS_SEED").unwrap_or(1), setting("CHAOS_KILLS").unwrap_or(20));
    let run = format!("CHAOS_SEED={seed} CHAOS_KILLS={kills}");
    println!("{run}");
    let mut random = Rng::with_seed(seed);
    let mut faults =
        Deck::new([[KillSupervisor; 5].as_slice(), &[KillAgent, KillNode].repeat(3), &LASTING].concat(), &mut random);
    let mut storm = Storm {
        world: World::new(json!({"approvals": {"exec": {"timeoutSeconds": 10}}})).await,
        work: Deck::new(Kind::ALL, &mut random),
        answers: Deck::new([Answer::Allow; 8].into_iter().chain([Answer::Deny, Answer::Silence]), &mut random),
        random,
        lasting: Vec::new(),
        struck: BTreeMap::new(),
    };
    storm.world.come_to_rest().await.unwrap();
    let job = storm.operator().await.call("cron.add", recurring_job()).await;

    let started = Instant::now();
    while storm.kills() < kills {
        let fault = faults.deal();
        storm.work_a_while(1).await;
        storm.strike(fault).await;
        if faults.left % 9 == 0 {
            storm.lull().await;
        }
    }
    let overtime = Instant::now();
    for calm in 2.. {
        if storm.gaps().is_empty() || overtime.elapsed() > OVERTIME {
            break;
        }
        storm.work_a_while(calm).await;
        if let Some(fault) = storm.missing_faults().next() {
            storm.strike(fault).await;
        }
    }
    std::mem::take(&mut storm.lasting).iter().for_each(|lasting| storm.mend(lasting));
    storm.operator().await.call("cron.remove", json!({"id": job["id"]})).await;

    let evidence = Evidence::gather(&mut storm.world).await;
    // Straight to the stream, since the test harness hides what a passing test prints.
    let _ = writeln!(std::io::stderr(), "{run}, {} s\n{}", started.elapsed().as_secs(), storm.figures(&evidence));
    acquit(&storm.world, &evidence, &run);
    assert_eq!(storm.gaps(), [""; 0], "{run}: these never happened");
}

impl Storm {
    async fn operator(&mut self) -> Operator {
        self.world.expect("the gateway", async |world| world.people.connect().await.is_ok()).await;
        Operator(self.world.people.connect().await.unwrap())
    }

    /// Asks for work, and lets it get a random number of events far, so that a slow machine is hit in the same places.
    async fn work_a_while(&mut self, calm: u32) {
        let is_hasty = self.random.u8(..10) == 0;
        if !is_hasty {
            // Only a full disk keeps it down for long.
            self.world.run_until(Duration::from_secs(2) * calm, async |world| world.supervisor.is_up()).await;
        }
        for _ in 0..self.random.usize(1..=3) {
            self.world.people.ask(self.work.deal(), self.answers.deal()).await;
        }
        let goal = self.world.people.notes().events + self.random.usize(1..25) * calm as usize;
        let limit = Duration::from_millis(if is_hasty { self.random.u64(..200) } else { 700 }) * calm;
        self.world.run_until(limit, async |world| world.people.notes().events >= goal).await;
        tokio::time::sleep(Duration::from_millis(self.random.u64(..10))).await;
        self.mend_what_is_due();
    }

    /// Without these, a slow machine would get little work as far as its command.
    async fn lull(&mut self) {
        let started = Instant::now();
        while started.elapsed() < LONGEST_LULL && self.world.people.notes().backlog() > 4 {
            self.world.run_until(Duration::from_millis(200), async |_| false).await;
            self.mend_what_is_due();
        }
    }

    async fn strike(&mut self, fault: Fault) {
        let (choice, length) = (self.random.usize(..60), Duration::from_millis(self.random.u64(200..1500)));
        let has_struck = match fault {
            KillSupervisor => self.world.supervisor.kill(),
            KillNode => self.world.node.kill(),
            KillAgent => self.kill_agent(choice).await,
            _ => return self.begin(fault, length, choice),
        };
        if has_struck {
            *self.struck.entry(fault).or_default() += 1;
        }
    }

    async fn kill_agent(&mut self, choice: usize) -> bool {
        let mut agents = self.world.agents();
        if agents.is_empty() {
            self.world.people.ask(Kind::AgentCommand, Answer::Allow).await;
            let has_one = async |world: &World| {
                tokio::time::sleep(Duration::from_millis(200)).await;
                agents = world.agents();
                !agents.is_empty()
            };
            self.world.run_until(Duration::from_secs(1), has_one).await;
        }
        !agents.is_empty() && end(&agents[choice % agents.len()])
    }

    fn begin(&mut self, fault: Fault, length: Duration, choice: usize) {
        let same_link = |other: Fault| {
            matches!(
                (fault, other),
                (CutModel, StallModel)
                    | (StallModel, CutModel)
                    | (CutNodeLink, StallNodeLink)
                    | (StallNodeLink, CutNodeLink)
            )
        };
        if self.lasting.iter().any(|other| other.fault == fault || same_link(other.fault)) {
            return;
        }
        let world = &self.world;
        let baseline = match fault {
            FillDisk => world.supervisor.log_length(),
            FillNodeDisk => world.node.log_length(),
            _ => self.link(fault).hits() as u64,
        };
        match fault {
            FillDisk => world.disk.fill(choice as u64),
            FillNodeDisk => world.node_disk.fill(choice as u64 % 2),
            StallModel | StallNodeLink => self.link(fault).set(State::Stalled),
            _ => self.link(fault).set(State::Cut),
        }
        self.lasting.push(Lasting { fault, since: Instant::now(), length, baseline });
    }

    fn link(&self, fault: Fault) -> &crate::link::Link {
        match fault {
            CutChat => &self.world.chat_link,
            CutModel | StallModel => &self.world.model_link,
            _ => &self.world.node_link,
        }
    }

    fn has_met_something(&self, &Lasting { fault, baseline, .. }: &Lasting) -> bool {
        match fault {
            FillDisk => self.world.supervisor.log_from(baseline).lines().any(tells_of_a_full_disk),
            FillNodeDisk => self.world.node.log_from(baseline).lines().any(tells_of_a_full_disk),
            _ => self.link(fault).hits() as u64 > baseline,
        }
    }

    fn mend_what_is_due(&mut self) {
        for lasting in std::mem::take(&mut self.lasting) {
            let age = lasting.since.elapsed();
            let longest =
                if matches!(lasting.fault, FillDisk | FillNodeDisk) { LONGEST_ON_A_DISK } else { LONGEST_ON_A_LINK };
            if age > longest || age > lasting.length && self.has_met_something(&lasting) {
                self.mend(&lasting);
            } else {
                self.lasting.push(lasting);
            }
        }
    }

    fn mend(&mut self, lasting: &Lasting) {
        if self.has_met_something(lasting) {
            *self.struck.entry(lasting.fault).or_default() += 1;
        }
        match lasting.fault {
            FillDisk => self.world.disk.free(),
            FillNodeDisk => self.world.node_disk.free(),
            fault => self.link(fault).set(State::Open),
        }
    }

    fn kills(&self) -> usize {
        KILLS.iter().filter_map(|kill| self.struck.get(kill)).sum()
    }

    fn missing_faults(&self) -> impl Iterator<Item = Fault> + use<> {
        let missing = KILLS.into_iter().chain(LASTING).filter(|fault| !self.struck.contains_key(fault));
        missing.collect::<Vec<_>>().into_iter()
    }

    fn gaps(&self) -> Vec<String> {
        let (people, faults) = (&self.world.people, self.missing_faults().map(|fault| format!("{fault:?}")));
        gaps(&people.notes(), &people.marks()).into_iter().chain(faults).collect()
    }

    fn figures(&self, evidence: &Evidence) -> String {
        let Evidence { notes, marks, audit, .. } = evidence;
        let acknowledged = notes.work.values().filter(|work| work.receipt.is_some());
        let ran = notes.work.values().filter(|work| marks.contains_key(&work.name));
        let status = |outcomes: &Vec<String>| match &outcomes[0] {
            outcome if outcome.contains("has given up") => "given up".to_owned(),
            outcome => outcome.split(':').next().unwrap().to_owned(),
        };
        let ruling = |row: &serde_json::Value| {
            let reason = row["reason"].as_str().unwrap();
            let word = ["expired", "denied", "withdrawn"].into_iter().find(|word| reason.contains(word));
            if row["allowed"] == true { "allowed" } else { word.unwrap_or("not acted on") }
        };
        [
            format!("faults: {:?}", self.struck),
            format!("acknowledged: {}", tally(acknowledged.map(|work| work.kind))),
            format!("outcomes on the gateway: {}", tally(notes.reported.values().map(status))),
            format!("chat messages, by replies: {}", tally(notes.said.iter().map(|id| notes.replies(id).count()))),
            format!("chat sends given up as unconfirmed: {}", evidence.unconfirmed_sends),
            format!(
                "commands that ran: {}, of which {}",
                marks.values().sum::<usize>(),
                tally(ran.map(|work| work.kind))
            ),
            format!("approvals: {}", tally(audit.iter().filter(|row| row["approvalId"].is_string()).map(ruling))),
            format!("records of jobs: {}", tally(evidence.job_runs.iter().map(|run| run["status"].as_str().unwrap()))),
            format!("subagents: {}", tally(evidence.subagents.iter().map(|task| task["status"].as_str().unwrap()))),
            format!("violations: {}", judge(evidence).len()),
        ]
        .join("\n")
    }
}

fn tally<T: Ord + std::fmt::Debug>(items: impl Iterator<Item = T>) -> String {
    let mut counts = BTreeMap::<T, usize>::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    format!("{} {counts:?}", counts.values().sum::<usize>())
}
