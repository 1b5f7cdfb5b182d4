//go:build !unix

package protected

type fileID struct{}

func getFileID(string) (id fileID, exists bool) { return fileID{}, false }
