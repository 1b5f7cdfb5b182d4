// Loaded ahead of each Node program in a sandbox that has no guard,
// so that its fetch goes through srt's proxy. It enforces nothing.
'use strict'

// Node has done that itself since 22.21 and 24, where NODE_USE_ENV_PROXY is set.
if (process.allowedNodeEnvironmentFlags.has('--use-env-proxy')) {
  hideProxyWarning()
} else if (globalThis.fetch) {
  proxyFetch()
}

// Some versions call their own support experimental, on every program's stderr.
function hideProxyWarning() {
  // The flag covers children, such as the one that tsx starts, that warn where the filter below cannot see.
  const flag = ' --disable-warning=UNDICI-EHPA'
  const options = process.env.NODE_OPTIONS ?? ''
  if (!options.includes(flag)) process.env.NODE_OPTIONS = options + flag
  const { emit } = process
  process.emit = function (name, warning, ...rest) {
    return name === 'warning' && warning?.code === 'UNDICI-EHPA' ? false : emit.call(this, name, warning, ...rest)
  }
}

// Loading fetch takes several milliseconds, so this waits for its first use.
function proxyFetch() {
  const { fetch } = globalThis
  const dispatcher = Symbol.for('undici.globalDispatcher.1')
  let first = true
  globalThis.fetch = (...args) => {
    if (first && !globalThis[dispatcher]) {
      new Headers() // this loads fetch, which makes its default dispatcher
      globalThis[dispatcher] = new globalThis[dispatcher].constructor({ connect })
    }
    first = false
    return fetch(...args)
  }
}

/**
 * @param {{hostname: string, port: string, protocol: string, servername?: string}} to
 * @param {(error: Error|null, socket?: import('node:net').Socket) => void} done
 */
function connect({ hostname, port, protocol, servername }, done) {
  const net = require('node:net')
  const secure = protocol === 'https:'
  const host = hostname.replace(/^\[|\]$/g, '')
  port ||= secure ? '443' : '80'
  /** @param {import('node:net').Socket} socket @param {string} event */
  const when = (socket, event, then) => socket.once('error', done).once(event, () => then(socket.off('error', done)))
  /** @param {import('node:net').Socket} socket */
  const use = socket => {
    if (!secure) return done(null, socket)
    servername ||= net.isIP(host) ? undefined : host
    when(require('node:tls').connect({ socket, host, servername, ALPNProtocols: ['http/1.1'] }), 'secureConnect', tls => done(null, tls))
  }
  const address = process.env[secure ? 'HTTPS_PROXY' : 'HTTP_PROXY']
  if (!address || process.env.NO_PROXY?.split(',').includes(host)) return when(net.connect(Number(port), host), 'connect', use)

  const proxy = new URL(address)
  const target = (net.isIPv6(host) ? `[${host}]` : host) + ':' + port
  const login = Buffer.from(decodeURIComponent(proxy.username + ':' + proxy.password)).toString('base64')
  const headers = { host: target, 'proxy-authorization': 'Basic ' + login }
  require('node:http')
    .request({ host: proxy.hostname, port: proxy.port, method: 'CONNECT', path: target, headers, agent: false })
    .once('error', done)
    .once('connect', (response, socket) => {
      if (response.statusCode === 200) return use(socket)
      socket.destroy()
      done(new Error(`the sandbox's proxy answered ${response.statusCode} for ${target}`))
    })
    .end()
}
