<Data><Object>queue</Object><cluster LocalAllocProcs="12" LocalUpProcs="16" time="1776833130"/>
    <queue count="2" option="active">
      <job JobID="71" GJID="grid.71" Class="a" ReqProcs="8"
           SubmissionTime="1136073600" StartTime="1136073660"/>
      <job JobID="72" GJID="72" Class="b" Account="osg" ReqProcs="4"
           SubmissionTime="1136073600" StartTime="1136073600"/>
    </queue>
    <queue count="2" option="eligible">
      <job JobID="73" GJID="73" Class="b" ReqProcs="8" SubmissionTime="1776832830" StartTime="0"/>
      <job JobID="74" GJID="74" Class="c" ReqProcs="8" SubmissionTime="1776832230" StartTime="0"/>
    </queue>
    <queue count="1" option="blocked"><job JobID="75" State="Odd" SubmissionTime="5"/></queue></Data>
