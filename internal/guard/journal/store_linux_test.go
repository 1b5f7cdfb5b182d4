package journal

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
)

func TestPrune(t *testing.T) {
	store, now := testenv.MakeTempDir(t), time.Now()
	addRun := func(project string, age time.Duration, size int64) string {
		dir := GetRunPrefix(store, project, now.Add(-age)) + "0"
		require.NoError(t, os.Mkdir(dir, 0o700))
		j, err := Create(dir, Header{Root: project})
		require.NoError(t, err)
		if size < 0 {
			t.Cleanup(j.Finish)
		} else {
			j.Finish()
			testenv.WriteFile(t, dir+"/"+finishedName, fmt.Sprint(size))
		}
		return dir
	}
	var frequent []string
	for i := range MaxRunsPerProject + 1 {
		frequent = append(frequent, addRun("/frequent", time.Duration(i)*time.Second, 1))
	}
	expired, recording := addRun("/a", MaxAge+time.Minute, 1), addRun("/a", MaxAge+time.Hour, -1)
	Prune(store, now)
	assert.NoDirExists(t, expired)
	assert.DirExists(t, recording)
	assert.NoDirExists(t, frequent[MaxRunsPerProject])

	newer, older := addRun("/b", time.Hour, MaxStoreSize/2), addRun("/c", 2*time.Hour, MaxStoreSize/2)
	Prune(store, now)
	assert.DirExists(t, newer)
	assert.NoDirExists(t, older)
	runs := ListRuns(store)
	require.Len(t, runs, MaxRunsPerProject+2)
	assert.Equal(t, "/a", runs[0].ReadHeader().Root)
	assert.Equal(t, frequent[0], runs[len(runs)-1].Dir)
}
