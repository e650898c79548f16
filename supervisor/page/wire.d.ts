// The parts of the gateway's payloads that the page reads.

type Json = null | boolean | number | string | Json[] | { [key: string]: Json | undefined };
/** JSON whose shape an agent chose. */
type Loose = any;

type Block =
  | { type: 'text'; text: string }
  | { type: 'thinking'; thinking: string }
  | { type: 'image'; data: string; mimeType: string }
  | { type: 'toolCall'; id: string; name: string; arguments: Loose };

interface Message {
  role: 'user' | 'assistant' | 'toolResult';
  content: string | Block[];
  toolCallId?: string;
  isError?: boolean;
  media?: Enclosure[];
}

/** A file that goes with a reply. */
interface Enclosure {
  id: string;
  name: string;
  mimeType: string;
  size: number;
}

interface Session {
  key: string;
  label: string | null;
  agentId: string;
  model: string | null;
  updatedAt: number;
  hasActiveRun: boolean;
}

interface Approval {
  id: string;
  expiresAtMs: number;
  request: {
    command: string;
    machine: string;
    cwd: string | null;
    agentId: string | null;
    sessionKey: string | null;
    askedBy: string;
    reason: string;
    opens: string | null;
    preview: string | null;
    grants: string[];
    allowedDecisions: ('allow-once' | 'allow-always' | 'deny')[];
  };
}

interface Decision {
  id: number;
  atMs: number;
  subject: string;
  allowed: boolean;
  askedBy: string;
  decidedBy: string;
  reason: string;
  outcome: string | null;
}

/** One process tree. */
interface Running {
  id: string;
  nodeId: string | null;
  kind: string;
  label: string;
  sessionKey: string | null;
  machine: string;
  memoryBytes: number;
  confinement: string;
  startedAtMs: number;
}

interface RunningSession {
  key: string;
  label: string | null;
  parentKey: string | null;
  model: string | null;
  hasActiveRun: boolean;
  openCalls: { subject: string; startedAtMs: number }[];
}

interface PairingRequest {
  requestId: string;
  deviceId?: string;
  displayName: string | null;
  platform: string;
  role?: string;
  remoteIp: string | null;
  scopes?: string[];
  commands: string[];
}

interface Device {
  deviceId: string;
  displayName: string | null;
  clientId: string;
  roles: string[];
  approvedAtMs: number;
  connected: boolean;
}

interface Machine {
  nodeId: string;
  displayName: string;
  platform: string;
  labels: string[];
  connected: boolean;
  draining: boolean;
  remoteIp?: string;
  lastSeenAtMs?: number;
}

interface Account {
  channel: string;
  accountId: string;
  state: string;
  lastAliveAtMs: number | null;
  lastError: string | null;
  restarts: number;
  queued: number;
}

interface Sender {
  channel: string;
  senderId: string;
  name: string;
  code?: string;
}

type Timing =
  { kind: 'at'; at: string } | { kind: 'every'; everyMs: number } | { kind: 'cron'; expr: string; tz: string };

interface Job {
  id: string;
  name: string;
  enabled: boolean;
  schedule: Timing;
  payload: { message?: string; text?: string; argv?: string[] };
  state: { nextRunAtMs: number | null; lastRunStatus: string | null; pausedBecause: string | null };
}

interface JobRun {
  ts: number;
  jobName: string;
  status: string;
  summary?: string | null;
  error?: string | null;
  deliveryStatus: string;
}

interface Task {
  id: string;
  kind: string;
  title: string;
  status: string;
  childSessionKey: string;
  parentTaskId: string | null;
  progressSummary: string | null;
  terminalSummary: string | null;
  createdAt: number;
  endedAt: number | null;
}

interface Spend {
  turns: number;
  totalTokens: number;
  totalCost: number;
  assumedCost: number;
}

interface Gauge {
  scope: string;
  period: string;
  measure: 'cost' | 'tokens' | 'turns';
  used: number;
  cap: number;
}

interface Canvas {
  id: string;
  title: string;
  html: string | null;
  messages: Loose[];
}

interface Issue {
  message: string;
}

interface Results {
  status: {
    runtimeVersion: string;
    uptimeMs: number;
    turns: { running: number; queued: number };
    sandbox: { summary: string; confines: boolean; notEnforced: string[] };
    config: { error: string | null };
  };
  'agents.list': { defaultId: string; agents: { id: string; name: string | null; problem?: string }[] };
  'sessions.list': { sessions: Session[] };
  'sessions.create': { key: string };
  'chat.history': { sessionKey: string; messages: Message[]; hasMore: boolean; sessionInfo?: Session };
  'exec.approval.list': Approval[];
  'exec.grants.list': { grants: { id: string; agentId: string; kind: string; rule: string }[] };
  'audit.decisions': { decisions: Decision[] };
  'processes.list': { processes: Running[]; sessions: RunningSession[]; silentNodes: string[] };
  'device.pair.list': { pending: PairingRequest[]; paired: Device[] };
  'node.pair.list': { pending: PairingRequest[]; paired: Machine[] };
  'node.invite.create': { code: string; expiresAtMs: number };
  'page.link.create': { url: string; isLocal: boolean; expiresAtMs: number };
  'page.qr': { rows: string[] };
  'channels.status': { accounts: Account[] };
  'channels.pairing.list': { requests: Sender[]; paired: Sender[]; hasOwner: boolean };
  'cron.list': { jobs: Job[]; total: number };
  'cron.runs': { entries: JobRun[] };
  'tasks.list': { tasks: Task[] };
  'usage.cost': {
    daily: (Spend & { date: string })[];
    rows: (Spend & { name: string })[];
    totals: Spend;
    budgets: Gauge[];
  };
  'logs.tail': { cursor: number; lines: string[]; reset: boolean };
  'config.get': { path: string; raw: string | null; hash: string; issues: Issue[]; warnings: Issue[] };
  'config.validate': { valid: boolean; issues: Issue[]; warnings: Issue[] };
  'config.set': { hash: string };
  'media.get': { base64: string };
  'talk.status': { canTranscribe: boolean; canSpeak: boolean };
  'talk.transcribe': { text: string };
  'talk.speak': { audioBase64: string };
  'canvas.get': { canvas: Canvas | null };
  [method: string]: unknown;
}
