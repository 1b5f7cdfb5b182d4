// Loaded ahead of srt's cli.js, which it keeps from ever running. It holds
// srt's SandboxManager and answers one JSON request a line.
import childProcess from 'node:child_process'
import crypto from 'node:crypto'
import fs from 'node:fs'
import http from 'node:http'
import net from 'node:net'
import { EventEmitter } from 'node:events'
import { createRequire, Module, syncBuiltinESMExports } from 'node:module'
import path from 'node:path'
import { pathToFileURL } from 'node:url'

/**
 * @typedef {object} Request
 * @property {number} [id] absent when no reply is wanted
 * @property {'validate'|'init'|'wrap'|'evaluate'|'allow'|'answer'|'forget'|'flush'} op
 * @property {Record<string, unknown>} [settings]
 * @property {string} [tag] names one command to the proxy
 * @property {string} [token] for the proxy to ask of its clients, in hex
 * @property {string[]} [domains]
 * @property {boolean} [asks] Go is to be asked about hosts that no rule names
 * @property {number} [question] the one that yes answers
 * @property {boolean} [yes]
 * @property {string} [target] a host:port to evaluate
 * @property {string} [authorization] the Proxy-Authorization value to evaluate it for
 * @property {string} [dir]
 * @property {string} [home]
 * @property {Record<string, string|null>} [masked] the values of masked variables
 * @property {boolean} [known] srtkit has been checked against this version's source
 * @property {boolean} [noCertificates] srt will neither make nor read one
 *
 * @typedef {{pointer: string, message: string}} Issue
 */

/** @param {object} message */
const send = message => process.stdout.write('srtkit ' + JSON.stringify(message) + '\n')

/** @returns {{dir: string, version: string}|undefined} the package of the script being run, if it is srt */
function findPackage() {
  try {
    const dir = path.dirname(path.dirname(fs.realpathSync(process.argv[1])))
    const { name, version } = JSON.parse(fs.readFileSync(path.join(dir, 'package.json'), 'utf8'))
    if (name === '@anthropic-ai/sandbox-runtime') return { dir, version }
  } catch {}
}

let cleaning = false

// What every version of srt must be kept from doing to the host.
function protectHost() {
  const env = { ...process.env } // a wrap puts the command's secrets in process.env
  for (const name of ['spawn', 'spawnSync']) {
    const spawn = childProcess[name]
    childProcess[name] = (file, args, options) => spawn(file, args, { env, ...options })
  }
  // Go owns the placeholders, so srt's clean-up may forget them but not remove them.
  for (const name of ['unlinkSync', 'rmdirSync']) {
    const remove = fs[name]
    fs[name] = (...args) => {
      if (cleaning) throw new Error('kept')
      remove(...args)
    }
  }
}

// A spawn from Node costs more than all the rest of a wrap. Each replacement
// gives way to the real thing for any call that it does not know.
function replaceSpawns() {
  const { spawn, spawnSync } = childProcess
  const env = { ...process.env }
  childProcess.spawnSync = (file, args, options) => {
    if (args?.[0] === '--version') return { status: 1 } // bwrap's, wanted only for a warning
    if (file !== 'which') return spawnSync(file, args, options)
    const places = args[0].includes('/') ? args : env.PATH.split(':').map(dir => path.join(dir, args[0]))
    const found = places.find(place => fs.existsSync(place) && (fs.statSync(place).mode & 0o111) !== 0)
    return { status: found ? 0 : 1, stdout: found }
  }
  childProcess.spawn = (file, args, options) => {
    const bridge = /^UNIX-LISTEN:([^,]+),/.exec(args?.[0])
    if (!bridge) return spawn(file, args, options)
    // Go relays directly to the proxy's port, so socat's socket need only exist.
    fs.writeFileSync(bridge[1], '')
    return Object.assign(new EventEmitter(), { pid: process.pid, exitCode: 0 })
  }
}

// srt's proxy means to answer a client that has stopped sending, but the server
// in front of it closes such a connection, and the answer is lost.
function allowHalfOpen() {
  const { createServer } = net
  const { destroy } = net.Socket.prototype
  const idleLimit = 5 * 60 * 1000 // once a client has stopped sending, nothing tells of its end
  net.createServer = (...args) => {
    if (typeof args[0] !== 'function') return createServer(...args)
    return createServer({ allowHalfOpen: true }, ...args).on('connection', client => {
      client.once('end', () => client.setTimeout(idleLimit, () => destroy.call(client)))
    })
  }
  // When one side of a tunnel closes, srt destroys the other with the last of its data still unsent.
  net.Socket.prototype.destroy = function (error, ...rest) {
    if (error || this.destroyed || !this.writableEnded || this.writableFinished) return destroy.call(this, error, ...rest)
    return this.once('finish', () => destroy.call(this)).setTimeout(idleLimit, () => destroy.call(this))
  }
}

/** srt's HTTP proxy, which is the first HTTP server that listens. @type {http.Server|undefined} */
let proxyServer

function captureProxyServer() {
  const { createServer } = http
  http.createServer = (...args) => {
    const server = createServer(...args)
    return proxyServer ? server : server.once('listening', () => (proxyServer ??= server))
  }
}

/**
 * Runs the proxy's own request handler for a client that has disconnected. The
 * handler authenticates, applies its host filter, and then reads
 * socket.destroyed and returns without dialing. It calls a method of the
 * response on every other path, including a denial.
 * @param {string} target
 * @param {string} authorization
 * @returns {Promise<boolean>}
 */
async function isAllowedByProxy(target, authorization) {
  let wasFiltered = false
  let hasResponse = false
  const socket = {
    get destroyed() {
      return (wasFiltered = true)
    },
  }
  const request = { method: 'HEAD', url: `http://${target}/`, headers: { 'proxy-authorization': authorization }, socket, on() {} }
  const response = new Proxy({}, { get: (_, method) => () => (hasResponse ||= method !== 'on') })
  await proxyServer.listeners('request')[0](request, response)
  return wasFiltered && !hasResponse
}

/**
 * Avoids loading node-forge, which takes a quarter of srt's start. Its
 * parts come out empty, so any use of one throws.
 * @param {string} dir srt's package
 */
function skipForge(dir) {
  const require = createRequire(path.join(dir, 'package.json'))
  const file = require.resolve('node-forge')
  require.cache[file] = Object.assign(new Module(file), { loaded: true, exports: new Proxy({}, { get: () => ({}) }) })
}

/**
 * @param {unknown} given
 * @param {unknown} kept what srt's schema made of it
 * @param {string} pointer
 * @returns {Issue[]}
 */
function droppedKeys(given, kept, pointer) {
  if (typeof given !== 'object' || given === null || typeof kept !== 'object') return []
  return Object.entries(given).flatMap(([key, value]) => {
    const at = pointer + pointerTo([key])
    return key in kept ? droppedKeys(value, kept[key], at) : [{ pointer: at, message: 'the installed srt has no such key, and would ignore it' }]
  })
}

/**
 * srt's callback for a host that no rule names is not told which command is
 * connecting. But srt looks up that command's allow list in the step before,
 * with no await between the two.
 * @param {{registerCommandNetworkLists: Function, unregisterCommandNetworkLists: Function}} manager
 * @returns {() => string|undefined} gives the tag that has just been looked up
 */
function followLookups(manager) {
  const { get, set } = Map.prototype
  const probe = 'srtkit'.repeat(8)
  /** @type {string|undefined} */
  let last
  Map.prototype.set = function (key, value) {
    if (key === probe) {
      this.get = tag => {
        last = tag
        queueMicrotask(() => (last = undefined)) // a connection that names no command must not inherit it
        return get.call(this, tag)
      }
    }
    return set.call(this, key, value)
  }
  try {
    manager.registerCommandNetworkLists(probe, {})
  } finally {
    Map.prototype.set = set
  }
  manager.unregisterCommandNetworkLists(probe)
  return () => last
}

/** The tags whose commands have someone to ask. @type {Set<string|undefined>} */
const asking = new Set()
/** @type {Map<number, (yes: boolean) => void>} */
const questions = new Map()
let lastQuestion = 0

/**
 * @param {string|undefined} tag
 * @param {{host: string, port: number}} to
 */
async function ask(tag, { host, port }) {
  const most = 1000 // a command cannot make the caller hold more
  const no = { allow: false, reason: 'host is not on the allow list' }
  if (!asking.has(tag) || questions.size >= most) return no
  const number = ++lastQuestion
  const name = host.toLowerCase().replace(/\.$/, '')
  send({ tag, question: { number, target: (net.isIPv6(name) ? `[${name}]` : name) + ':' + port } })
  const yes = await new Promise(resolve => questions.set(number, resolve))
  questions.delete(number)
  return yes || no
}

/**
 * Commands may have been given the proxy's token before Node started. It is the
 * first thing of its size for which srt asks for random bytes.
 * @param {string} token
 */
function chooseToken(token) {
  const { randomBytes } = crypto
  const chosen = [Buffer.from(token, 'hex')]
  crypto.randomBytes = (size, ...rest) => (size === chosen[0]?.length && rest.length === 0 ? chosen.pop() : randomBytes(size, ...rest))
}

/** @param {(string|number)[]} keys */
const pointerTo = keys => keys.map(key => '/' + String(key).replaceAll('~', '~0').replaceAll('/', '~1')).join('')

/** @param {{dir: string, version: string}} srt */
async function serve(srt) {
  Error.stackTraceLimit = 0 // srt learns that a path is absent by catching an error
  protectHost()
  syncBuiltinESMExports()
  /** @param {string} name */
  const load = name => import(pathToFileURL(path.join(srt.dir, 'dist/sandbox', name)).href)
  let manager
  /** @type {() => string|undefined} */
  let takeTag = () => undefined
  let following = false

  /** @type {Record<Request['op'], (request: Request) => Promise<object|void>|void>} */
  const ops = {
    async validate({ settings }) {
      const { data, error } = (await load('sandbox-config.js')).SandboxRuntimeConfigSchema.safeParse(settings)
      return { issues: error?.issues.map(i => ({ pointer: pointerTo([...i.path, ...(i.keys?.slice(0, 1) ?? [])]), message: i.message })) ?? droppedKeys(settings, data, '') }
    },
    async init({ settings, known, noCertificates, token }) {
      if (token) chooseToken(token)
      if (known) {
        replaceSpawns()
        allowHalfOpen()
        captureProxyServer()
        syncBuiltinESMExports()
      }
      if (noCertificates) skipForge(srt.dir)
      manager = (await load('sandbox-manager.js')).SandboxManager
      await manager.initialize(settings, to => ask(takeTag(), to), process.platform === 'darwin')
      if (token && manager.getProxyAuthToken() !== token) throw new Error("srt's proxy did not take its token")
      manager.getSandboxViolationStore().subscribe(all => {
        const last = all.at(-1)
        if (last?.encodedCommand) send({ tag: Buffer.from(last.encodedCommand, 'base64').toString(), violation: last.line })
      })
      const { DANGEROUS_FILES, getDangerousDirectories } = await load('sandbox-utils.js')
      return { http: manager.getProxyPort(), socks: manager.getSocksProxyPort(), protects: [...DANGEROUS_FILES, ...getDangerousDirectories()] }
    },
    async wrap({ settings, tag, dir, home, masked = {} }) {
      const env = { ...masked, HOME: home }
      const before = Object.keys(env).map(name => [name, process.env[name]])
      /** @param {[string, string|null|undefined][]} entries */
      const setEnv = entries => entries.forEach(([name, value]) => (value == null ? delete process.env[name] : (process.env[name] = value)))
      try {
        setEnv(Object.entries(env))
        process.chdir(dir)
        const line = await manager.wrapWithSandbox('srtkit-agent', undefined, { filesystem: settings.filesystem }, undefined, { commandId: tag })
        const argsFile = /^\/bin\/sh -c '[^']*' srt-args (\S+)/.exec(line)
        return { line, mounts: argsFile ? fs.readFileSync(argsFile[1], 'utf8') : '' }
      } finally {
        setEnv(before)
        process.chdir('/')
      }
    },
    async evaluate({ target, authorization }) {
      if (!(await isAllowedByProxy(target, authorization))) return
      const { network } = manager.getConfig()
      if (!Object.keys(network).some(key => /^(allow|ask|deny)(Read|Write)$/.test(key))) return { isAllowed: true }
      const { mustBeRead, rulesOnHost } = await load('network-rules.js')
      const { hostname, port } = new URL(`http://${target}`)
      return { isAllowed: true, hasRequestRules: mustBeRead(rulesOnHost(network, hostname.replace(/^\[|\]$/g, ''), Number(port || 80))) }
    },
    allow({ tag, domains, asks }) {
      if (asks && !following) takeTag = followLookups(manager)
      following ||= asks
      if (asks) asking.add(tag)
      manager.registerCommandNetworkLists(tag, { allowedDomains: domains })
    },
    answer: ({ question, yes }) => questions.get(question)(yes === true),
    forget({ tag }) {
      asking.delete(tag)
      manager.unregisterCommandNetworkLists(tag)
    },
    flush() {},
  }

  /** @param {Request} request */
  async function answer(request) {
    if (request.op === 'wrap') send({ began: request.id })
    const reply = await (async () => ops[request.op](request))().catch(error => ({ error: String(error?.message ?? error) }))
    if (request.id) send({ id: request.id, ...reply })
    if (request.op === 'wrap' && !reply.error) {
      cleaning = true
      manager.cleanupAfterCommand()
      cleaning = false
    }
  }

  // Not process.exit: srt's exit handler would remove placeholders that others need.
  const die = () => process.kill(process.pid, 'SIGKILL')
  let partial = ''
  process.stdout.on('error', die)
  process.stdin.setEncoding('utf8').on('close', die).on('data', chunk => {
    const lines = (partial + chunk).split('\n')
    partial = lines.pop()
    for (const line of lines) answer(JSON.parse(line))
  })
  send({ hello: { ...srt, node: process.execPath, nodeVersion: process.version } })
  await new Promise(() => {})
}

// Anything else is a shim written in JavaScript, on its way to srt.
const srt = findPackage()
if (srt) await serve(srt)
