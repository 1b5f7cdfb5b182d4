// Prints the command line that srt makes on macOS. It works on any system:
//   node record-darwin.mjs DIR-OF-SRT > VERSION-darwin.txt
import path from 'node:path'

const dist = path.resolve(process.argv[2], 'dist/sandbox')
const { wrapCommandWithSandboxMacOS } = await import(dist + '/macos-sandbox-utils.js')
Object.defineProperty(process, 'platform', { value: 'darwin' })
process.chdir('/')
process.env = { PATH: '/bin', HOME: '/Users/user' }
const line = wrapCommandWithSandboxMacOS({
  command: 'srtkit-agent',
  commandId: 'SECRETTAG',
  binShell: '/bin/bash',
  needsNetworkRestriction: true,
  httpProxyPort: 50000,
  socksProxyPort: 50000,
  proxyAuthToken: 'token',
  unsetEnvVars: ['TOKEN'],
  readConfig: { denyOnly: ['/hidden'], allowWithinDeny: ['/hidden/a'] },
  writeConfig: { allowOnly: ['/dev/null', '/private/tmp/claude', '/project'], denyWithinAllow: ['/project/.env'] },
})
process.stdout.write(line.replace(/__\w+_SBX/g, '__session_SBX'))
